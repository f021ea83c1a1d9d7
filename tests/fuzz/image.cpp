// An input is tried as an EXIF block, as a file and as a URL, and what decodes is scaled.
#include <cstdlib>

#include "image/raster.h"
#include "image/resize.h"
#include "weir/error.h"
#include "weir/image_file.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir;
  const std::string_view input(data, size);
  if (const int turn = image::exif_orientation(input); turn < 1 || turn > 8) std::abort();
  for (const auto decode : {decode_image, decode_image_url}) {
    try {
      const Image whole = decode(input, {.pixels = 1 << 16});
      image::resize(whole, image::fit({whole.width(), whole.height()}, 32, 1 << 10, 1 << 12));
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (error.kind() != ErrorKind::invalid_argument || message.find('\n') != message.npos) throw;
    }
  }
  return 0;
}
