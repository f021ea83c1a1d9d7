#include "cli/image_options.h"

#include "base/error.h"
#include "os/paths.h"
#include "weir/image_file.h"

namespace weir::cli {

Option image_pixels_option(int& pixels) {
  return count("--image-pixels",
               concat("Scale a larger image down to this area (", default_image_pixels, ')'),
               pixels, min_image_pixels);
}

std::string typed_path(std::string_view typed) {
  const std::size_t first = typed.find_first_not_of(' ');
  if (first == typed.npos) fail(ErrorKind::invalid_argument, "/image needs a file; give its path");
  typed = typed.substr(first, typed.find_last_not_of(' ') + 1 - first);
  if (typed.size() > 1 && typed.front() == typed.back() && (typed[0] == '\'' || typed[0] == '"')) {
    return expand_home(typed.substr(1, typed.size() - 2));
  }
  std::string path;
  for (std::size_t i = 0; i < typed.size(); ++i) {
    if (typed[i] == '\\' && i + 1 < typed.size()) ++i;
    path += typed[i];
  }
  return expand_home(path);
}

}  // namespace weir::cli
