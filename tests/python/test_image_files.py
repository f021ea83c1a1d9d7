"""Decoding against Pillow, scaling against transformers, and each way to refuse an image."""

import base64
import io
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image

from pictures import (
    ORIENTATION,
    as_shown,
    data_url,
    encode,
    every_kind,
    noise,
    png_chunk,
    raw_png,
)

PLENTY = 10**8
PICTURE = noise(67, 45)
FORMATS = ["JPEG", "PNG", "WEBP"]


@pytest.fixture
def run(probe):
    """The pixels, or the refusal's one line."""

    def call(data, *arguments):
        done = subprocess.run(
            [probe("image"), *map(str, arguments)], input=data, capture_output=True, timeout=60
        )
        assert done.returncode in (0, 1)
        assert done.stderr == b""
        if done.returncode == 0:
            return np.asarray(Image.open(io.BytesIO(done.stdout)))
        (line,) = done.stdout.decode().splitlines()
        return line

    return call


@pytest.fixture
def decode(run):
    def call(data, characters=PLENTY, size=PLENTY, pixels=PLENTY):
        is_text = isinstance(data, str)
        limits = characters, size, pixels
        return run(data.encode(), "url", *limits) if is_text else run(data, "file", *limits)

    return call


def assert_shows(pixels, expected, within=0):
    assert not isinstance(pixels, str), pixels
    assert pixels.shape == np.asarray(expected).shape
    assert np.abs(pixels.astype(int) - np.asarray(expected)).max() <= within


CLEAR = noise(67, 45, "RGBA")
FRAMES = {"save_all": True, "append_images": [noise(67, 45, seed=1)]}
FILES = every_kind(PICTURE) | {
    "grey JPEG": encode(PICTURE.convert("L"), "JPEG"),
    "JPEG with black ink": encode(noise(67, 45, "CMYK"), "JPEG"),
    "JPEG with bytes after it": encode(PICTURE, "JPEG") + b"more",
    "grey PNG": encode(PICTURE.convert("L")),
    "1-bit PNG": encode(PICTURE.convert("1")),
    "PNG with alpha": encode(CLEAR),
    "grey PNG with alpha": encode(CLEAR.convert("LA")),
    "palette PNG with alpha": encode(CLEAR.quantize(16)),
    "PNG with a clear colour": encode(PICTURE, transparency=PICTURE.getpixel((3, 3))),
    "grey PNG with a clear level": encode(noise(67, 45, "L"), transparency=7),
    "animated PNG": encode(PICTURE, **FRAMES),
    "WebP with alpha": encode(CLEAR, "WEBP"),
    "animated WebP": encode(PICTURE, "WEBP", lossless=True, **FRAMES),
    "one pixel": encode(noise(1, 1)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_decodes_as_pillow_shows_it(decode, name):
    """Blending may round the other way."""
    assert_shows(decode(FILES[name]), as_shown(FILES[name]), within=1)


def test_16_bit_grey_is_scaled_not_clipped(decode):
    levels = np.linspace(0, 65535, 40 * 30).astype(">u2").reshape(30, 40)
    expected = np.round(levels / 257)[..., None].repeat(3, -1)
    assert_shows(decode(raw_png(40, 30, 16, 0, levels)), expected)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_orientation_comes_upright(decode, kind):
    for orientation in range(1, 9):
        data = encode(PICTURE, kind, orientation, "<>"[orientation % 2], lossless=True)
        assert_shows(decode(data), as_shown(data) if kind == "JPEG" else PICTURE, within=1)
        assert decode(data).shape == (45, 67, 3)


@pytest.mark.parametrize("marker", [b"\xfe", b"\xe1", b"\xec"], ids=["comment", "APP1", "APP12"])
def test_a_jpegs_exif_may_follow_other_segments(decode, marker):
    data = encode(PICTURE, "JPEG", 6)
    assert_shows(decode(data[:2] + b"\xff" + marker + b"\0\6text" + data[2:]), decode(data))


def test_exif_may_follow_a_pngs_pixels_and_damaged_exif_is_passed_over(decode):
    def with_exif(block):
        return decode(raw_png(67, 45, 8, 2, np.asarray(PICTURE), after=png_chunk(b"eXIf", block)))

    def block(directory=8, value=3):
        return b"MM\0*" + struct.pack(">IHHHIHH", directory, 1, ORIENTATION, 3, 1, value, 0)

    assert_shows(with_exif(block()), PICTURE.rotate(180))
    for damaged in block(value=9), block(directory=2**32 - 1), block()[:19], b"MM":
        assert_shows(with_exif(damaged), PICTURE)


@pytest.mark.parametrize(
    ("width", "height", "least", "most"),
    [
        (1280, 720, 65536, 2**24),  # 22.5 steps round to the even 22.
        (200, 100, 65536, 2**24),
        (1501, 997, 65536, 262144),
        (64, 80, 1024, 2**24),  # One side stays.
        (96, 64, 1024, 2**24),
        (1, 1, 4096, 25600),
        (4000, 20, 4096, 25600),
    ],
)
def test_scaling_gives_the_bytes_of_transformers(run, width, height, least, most):
    from transformers import Qwen2VLImageProcessor

    picture = noise(width, height)
    processor = Qwen2VLImageProcessor(
        size={"shortest_edge": least, "longest_edge": most}, patch_size=32, merge_size=1
    )
    batch = processor(picture, do_rescale=False, do_normalize=False, return_tensors="np")
    _, rows, columns = batch["image_grid_thw"][0]
    patches = batch["pixel_values"].reshape(rows, columns, 3, 2, 32, 32)[:, :, :, 0]
    expected = patches.transpose(0, 3, 1, 4, 2).reshape(32 * rows, 32 * columns, 3)
    assert_shows(run(encode(picture, compress_level=0), "fit", least, most), expected)


def test_a_sliver_is_refused(run):
    assert "at most 200 times" in run(encode(noise(201, 1)), "fit", 4096, 25600)


def test_each_spelling_of_base64(decode):
    for padding in range(3):
        data = encode(PICTURE) + bytes(padding)
        for text in [
            data_url(data),
            f" {data_url(data)}\r\n",
            data_url(data, "image/jpeg;name=a.jpg").replace("data", "DATA", 1),
            base64.encodebytes(data).decode(),
            base64.urlsafe_b64encode(data).decode().rstrip("="),
        ]:
            assert_shows(decode(text, size=len(data)), PICTURE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("https://example.invalid/a.png", "fetches nothing"),
        ("file:///a.png", "fetches nothing"),
        ("data:image/png,%89PNG", "not in base64"),
        ("data:image/png;base64", "not in base64"),
        ("data:image/png;base64,", "is empty"),
        ("data:image/png;base64,AA!A", "not valid base64"),
        ("AA==AA==", "not valid base64"),
        ("AAAAA", "cut off"),
        (data_url(encode(PICTURE, "TIFF")), "not a JPEG, PNG, WebP, GIF or BMP"),
    ],
    ids=lambda value: value[:24],
)
def test_text_that_is_no_image(decode, text, words):
    assert words in decode(text)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_limit_has_its_own_message_and_is_exact(decode, kind):
    data = encode(PICTURE, kind)
    url = data_url(data)
    assert decode(url, len(url), len(data), 67 * 45).shape == (45, 67, 3)
    assert f"has {len(url)} characters" in decode(url, characters=len(url) - 1)
    for given in url, data:
        assert f"limit of {len(data) - 1} bytes" in decode(given, size=len(data) - 1)
        assert "3015 pixels (67 x 45)" in decode(given, pixels=67 * 45 - 1)


def test_the_limit_on_pixels_comes_from_the_header_alone(decode):
    assert "(2000000000 x 2000000000)" in decode(raw_png(2 * 10**9, 2 * 10**9, 8, 2, []))
    jpeg = encode(PICTURE, "JPEG").replace(struct.pack(">HH", 45, 67), b"\xf0\0\xf0\0")
    assert "(61440 x 61440)" in decode(jpeg)
    assert "a side may have at most" in decode(raw_png(7 * 10**7, 1, 16, 6, []))


@pytest.mark.parametrize("name", every_kind(PICTURE))
def test_a_file_that_is_cut_off_is_never_filled_in(decode, name):
    data = FILES[name]
    for length in 20, len(data) // 2, len(data) - 30:
        assert "image cannot be read" in decode(data[:length])


def test_a_pngs_chunk_cannot_claim_more_than_the_file_holds(decode):
    assert "ends inside a chunk" in decode(encode(PICTURE)[:33] + b"\x7f\xff\xff\xffeXIfMM\0*")


def test_a_jpeg_of_endless_scans_is_refused(decode):
    data = FILES["progressive JPEG"]
    first = data.index(b"\xff\xda")
    again = data[first : data.index(b"\xff\xc4", first)]
    assert "over 100 scans" in decode(data[:first] + again * 200 + data[first:])
