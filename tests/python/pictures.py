"""Pictures for tests, in each format, written by Pillow or byte by byte."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

ORIENTATION = 0x112
# What stores an upright picture so that each EXIF orientation restores it.
Turn = Image.Transpose
STORED = {2: Turn.FLIP_LEFT_RIGHT, 3: Turn.ROTATE_180, 4: Turn.FLIP_TOP_BOTTOM, 5: Turn.TRANSPOSE}
STORED |= {6: Turn.ROTATE_90, 7: Turn.TRANSVERSE, 8: Turn.ROTATE_270}

QUESTION = "What colour is this?"


def noise(width, height, mode="RGB", seed=0):
    size = width * height * Image.getmodebands(mode)
    return Image.frombytes(mode, (width, height), np.random.default_rng(seed).bytes(size))


def halves(top, bottom, size=(120, 90)):
    picture = Image.new("RGB", size, top)
    picture.paste(bottom, (0, size[1] // 2, *size))
    return picture


def encode(picture, kind="PNG", orientation=1, endian="<", **options):
    if orientation != 1:
        exif = Image.Exif()
        exif.endian = endian
        exif[ORIENTATION] = orientation
        picture, options = picture.transpose(STORED[orientation]), options | {"exif": exif}
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def as_shown(data):
    """What Pillow makes of a file: upright, and over white."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(width, height, depth, colour_type, rows, interlaced=False, after=b""):
    """For what Pillow does not write. `after` is chunks that follow the pixels."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + after
    return b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b"")


def interlaced_png(picture):
    pixels = np.asarray(picture)
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)]
    passes += [(0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = [row for x, y, across, down in passes for row in pixels[y::down, x::across]]
    return raw_png(*picture.size, 8, 2, rows, interlaced=True)


def every_kind(picture):
    """An RGB picture as each kind of file that keeps its colours."""
    deep = (np.asarray(picture).astype(np.uint16) * 257).astype(">u2")
    return {
        "JPEG": encode(picture, "JPEG"),
        "progressive JPEG": encode(picture, "JPEG", progressive=True),
        "CMYK JPEG": encode(picture.convert("CMYK"), "JPEG"),
        "PNG": encode(picture),
        "palette PNG": encode(picture.quantize(16)),
        "interlaced PNG": interlaced_png(picture),
        "16-bit PNG": raw_png(*picture.size, 16, 2, deep),
        "WebP": encode(picture, "WEBP"),
        "lossless WebP": encode(picture, "WEBP", lossless=True),
        "GIF": encode(picture, "GIF"),
        "BMP": encode(picture, "BMP"),
    }
