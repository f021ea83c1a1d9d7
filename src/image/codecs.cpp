// libjpeg and libpng report an error through a function that must not return. Ours throw, which
// unwinds through the libraries' frames by the tables that every supported ABI has.
#include "image/codecs.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"

// jpeglib.h needs <cstdio>, and jerror.h needs jpeglib.h.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
#include <libexif/exif-data.h>
#include <png.h>
#include <webp/demux.h>
// clang-format on

namespace weir::image {
namespace {

using namespace std::string_view_literals;
using enum Raster::Colours;

const std::uint8_t* octets(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

std::string_view view(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

template <class T, class Release>
auto guard(T* resource, Release release) {
  return std::unique_ptr<T, Release>(resource, release);
}

constexpr std::string_view exif_prefix = "Exif\0\0"sv;

/// The orientation in an EXIF block, with or without its prefix. It is 1, upright, if the block has
/// none or is damaged, since viewers then show the picture as it is stored.
int exif_orientation(std::string_view block) {
  const std::string bytes = concat(block.starts_with(exif_prefix) ? "" : exif_prefix, block);
  const auto exif = guard(exif_data_new(), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // Repairs nothing.
  exif_data_load_data(exif.get(), octets(bytes), bytes.size());
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || !entry->data || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  const ExifLong value = entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order)
                                                           : exif_get_short(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

[[noreturn]] void on_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> cause;
  jpeg->err->format_message(jpeg, cause.data());
  damaged("JPEG", cause.data());
}

/// After these warnings libjpeg would go on, and paint what it lost in grey.
void on_jpeg_message(j_common_ptr jpeg, int /*level*/) {
  constexpr std::array losses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                 JWRN_MUST_RESYNC};
  if (std::ranges::count(losses, jpeg->err->msg_code) > 0) on_jpeg_error(jpeg);
}

/// A scan of a few bytes takes a pass over the whole picture. Encoders write about ten.
void limit_jpeg_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > 100) {
    damaged("JPEG", "it has over 100 scans");
  }
}

/// Points `client_data`'s view at the first EXIF segment. jpeg_save_markers would take quadratic
/// time in the number of segments, and libexif's own search stops at a comment.
boolean on_jpeg_app1(j_decompress_ptr jpeg) {
  const std::string_view rest = view(jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer);
  if (rest.size() < 2) damaged("JPEG", "it is cut off");
  const int length = std::max<int>(2, exif_get_short(octets(rest), EXIF_BYTE_ORDER_MOTOROLA));
  auto& exif = *static_cast<std::string_view*>(jpeg->client_data);
  if (exif.empty() && rest.substr(2).starts_with(exif_prefix)) exif = rest.substr(2, length - 2);
  jpeg->src->skip_input_data(jpeg, length);
  return TRUE;
}

Raster decode_jpeg(std::string_view bytes, std::uint64_t max_pixels) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_jpeg_scans};
  std::string_view exif;
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors), .client_data = &exif};
  errors.error_exit = on_jpeg_error;
  errors.emit_message = on_jpeg_message;
  const auto cleanup = guard(&jpeg, jpeg_destroy_decompress);
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, octets(bytes), bytes.size());
  jpeg_set_marker_processor(&jpeg, JPEG_APP0 + 1, on_jpeg_app1);
  jpeg_read_header(&jpeg, TRUE);

  const bool inks = jpeg.num_components == 4;
  Raster raster(jpeg.image_width, jpeg.image_height, inks ? cmyk : rgb, max_pixels);
  raster.orientation = exif_orientation(exif);
  jpeg.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  const Loan coefficients(jpeg_has_multiple_scans(&jpeg) ? 2 * raster.samples.size() : 0);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = raster.row(jpeg.output_scanline);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  return raster;
}

void take_png_bytes(png_structp png, png_bytep out, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < count) damaged("PNG", "it is cut off");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
  // libpng allocates and clears what a chunk's header claims before it reads any of it.
  if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(out) > rest.size()) {
    damaged("PNG", "it ends inside a chunk");
  }
}

Raster decode_png(std::string_view bytes, std::uint64_t max_pixels) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* cause) { damaged("PNG", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const auto cleanup =
      guard(&png, [&](png_structpp owner) { png_destroy_read_struct(owner, &info, nullptr); });
  if (!info) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, take_png_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // Text and colour profiles are compressed, and are not worth unpacking.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, octets("eXIf"), 1);
  png_read_info(png, info);

  const bool transparent = (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0 ||
                           png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  Raster raster(png_get_image_width(png, info), png_get_image_height(png, info),
                transparent ? rgba : rgb, max_pixels);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  if (transparent) png_set_add_alpha(png, 0xFF, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (png_get_channels(png, info) != raster.channels()) damaged("PNG", "its colours are unclear");
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < raster.height; ++y) png_read_row(png, raster.row(y), nullptr);
  }
  png_read_end(png, info);

  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0) {
    raster.orientation = exif_orientation(view(exif, size));
  }
  return raster;
}

Raster decode_webp(std::string_view bytes, std::uint64_t max_pixels) {
  const WebPData data{octets(bytes), bytes.size()};
  const auto file = guard(WebPDemux(&data), WebPDemuxDelete);
  if (!file) damaged("WebP", "it is cut off, or its chunks are damaged");
  Raster raster(WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH),
                WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT), rgba, max_pixels);

  // A still picture is one frame that fills the canvas. What a frame leaves is transparent.
  WebPIterator frame;
  if (!WebPDemuxGetFrame(file.get(), 1, &frame)) damaged("WebP", "it has no frame");
  const auto frame_cleanup = guard(&frame, WebPDemuxReleaseIterator);
  const Loan lossless_copy(raster.samples.size());
  const std::size_t corner = 4 * (frame.y_offset * raster.width + frame.x_offset);
  if (!WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, &raster.samples.at(corner),
                          raster.samples.size() - corner, 4 * raster.width)) {
    damaged("WebP", "its pixels are damaged");
  }

  if (WebPChunkIterator exif; WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif)) {
    raster.orientation = exif_orientation(view(exif.chunk.bytes, exif.chunk.size));
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return raster;
}

}  // namespace

void damaged(std::string_view format, std::string_view cause) {
  fail(ErrorKind::invalid_argument, "the ", format, " image cannot be read (", cause,
       "); send the whole file, or save it again");
}

Raster decode(std::string_view bytes, std::uint64_t max_pixels) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return decode_jpeg(bytes, max_pixels);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes, max_pixels);
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") {
    return decode_webp(bytes, max_pixels);
  }
  if (bytes.starts_with("GIF8")) return decode_legacy("GIF", bytes, max_pixels);
  if (bytes.starts_with("BM")) return decode_legacy("BMP", bytes, max_pixels);
  fail(ErrorKind::invalid_argument,
       bytes.empty()
           ? "the image is empty; send the whole file"
           : "the image is not a JPEG, PNG, WebP, GIF or BMP file; convert it to one of those");
}

}  // namespace weir::image
