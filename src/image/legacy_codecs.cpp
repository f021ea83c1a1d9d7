// GIF and BMP, through stb_image.
#include <algorithm>
#include <memory>

#include "base/error.h"
#include "image/codecs.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_FAILURE_USERMSG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#include <stb/stb_image.h>

namespace weir::image {
namespace {

/// stb_image reads zeros past a file's end, and says nothing.
struct Source {
  std::string_view rest;
  bool is_cut_off = false;

  static Source& of(void* self) { return *static_cast<Source*>(self); }

  std::string_view take(int count) {
    const std::string_view part = rest.substr(0, std::max(count, 0));
    rest.remove_prefix(part.size());
    return part;
  }
};

constexpr stbi_io_callbacks callbacks{
    .read =
        [](void* self, char* out, int count) {
          const std::string_view part = Source::of(self).take(count);
          Source::of(self).is_cut_off |= part.empty();
          return static_cast<int>(part.copy(out, part.size()));
        },
    .skip = [](void* self, int count) { Source::of(self).take(count); },
    .eof = [](void* self) -> int { return Source::of(self).rest.empty(); }};

}  // namespace

Raster decode_legacy(std::string_view format, std::string_view bytes, std::uint64_t max_pixels) {
  int width = 0, height = 0, channels = 0;
  Source header{bytes};
  if (!stbi_info_from_callbacks(&callbacks, &header, &width, &height, &channels)) {
    damaged(format, "its header is damaged, or it is of a compressed kind");
  }
  // The library holds two more copies of the picture. A BMP whose rows go down has a negative
  // height.
  Raster raster(width, std::abs(std::int64_t{height}), Raster::Colours::rgba, max_pixels / 3);
  const Loan copies(2 * raster.samples.size());
  Source file{bytes};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> samples(
      stbi_load_from_callbacks(&callbacks, &file, &width, &height, &channels, 4), stbi_image_free);
  if (file.is_cut_off) damaged(format, "it is cut off");
  if (!samples || width != raster.width || height != raster.height)
    damaged(format, "its pixels are damaged");
  std::copy_n(samples.get(), raster.samples.size(), raster.samples.begin());
  return raster;
}

}  // namespace weir::image
