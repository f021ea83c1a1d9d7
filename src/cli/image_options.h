// What the commands that take images share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/option.h"
#include "weir/model.h"

namespace weir::cli {

Option mmproj_option(std::string& mmproj);
Option image_pixels_option(int& pixels);

/// The named model or else the default one, with the vision encoder that --mmproj chose.
Model open_model(const std::optional<std::string>& name, const std::string& mmproj,
                 const Observer& observer);

/// A path as it is typed in a chat, or as a terminal spells a file that is dropped on it: in
/// quotes, or with backslashes. "~/" is the home folder.
std::string typed_path(std::string_view typed);

}  // namespace weir::cli
