#include "cli/image_options.h"

#include "base/error.h"
#include "os/paths.h"
#include "weir/image_file.h"

namespace weir::cli {

Option mmproj_option(std::string& mmproj) {
  return {"--mmproj", "FILE",
          "The vision encoder's GGUF, or none (the model's own, or one beside it)",
          [&mmproj](const std::string& value) {
            if (value.empty())
              fail(ErrorKind::invalid_argument, "it is empty; give a file, or none");
            mmproj = value;
          },
          Option::Kind::path};
}

Option image_pixels_option(int& pixels) {
  return count("--image-pixels",
               concat("Scale a larger image down to this area (", default_image_pixels, ')'),
               pixels, min_image_pixels);
}

Model open_model(const std::optional<std::string>& name, const std::string& mmproj,
                 const Observer& observer) {
  if (name) return Model::open(*name, observer, {mmproj});
  const Model model = Model::open_default(observer);
  return mmproj.empty() ? model : Model::open(model.info().name, observer, {mmproj});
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
