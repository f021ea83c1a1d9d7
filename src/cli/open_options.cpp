#include "cli/open_options.h"

#include "base/error.h"
#include "os/file.h"

namespace weir::cli {

Option mmproj_option(OpenOptions& options) {
  return {"--mmproj", "FILE",
          "The vision encoder's GGUF, or none (the model's own, or one beside it)",
          [&options](const std::string& value) {
            if (value.empty())
              fail(ErrorKind::invalid_argument, "it is empty; give a file, or none");
            options.mmproj = value;
          },
          Option::Kind::path};
}

Option lora_option(OpenOptions& options) {
  const auto take = [&options](const std::string& value) {
    const std::size_t colon = value.rfind(':');
    if (colon == value.npos || is_there(value) || !is_there(value.substr(0, colon))) {
      options.lora.push_back({value});
    } else {
      options.lora.push_back(
          {value.substr(0, colon), parse_number<float>(value.substr(colon + 1))});
    }
  };
  return {"--lora", "PATH[:SCALE]", "Merge a PEFT folder or a GGUF adapter; may be repeated", take,
          Option::Kind::path};
}

Option yarn_option(OpenOptions& options) {
  Option option = number_as<float>("--yarn", "Stretch the model's context by this factor",
                                   options.yarn, yarn_range);
  option.value_name = "FACTOR";
  return option;
}

Model open_model(const std::optional<std::string>& name, const OpenOptions& options,
                 const Observer& observer) {
  return name ? Model::open(*name, observer, options) : Model::open_default(observer, options);
}

}  // namespace weir::cli
