// For a build without stb_image.
#include "base/error.h"
#include "image/codecs.h"

namespace weir::image {

Raster decode_legacy(std::string_view format, std::string_view /*bytes*/,
                     std::uint64_t /*max_pixels*/) {
  fail(ErrorKind::invalid_argument, "this Weir was built without stb_image, so it reads no ",
       format, "; convert the image to PNG");
}

}  // namespace weir::image
