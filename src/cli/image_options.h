// What the commands that take images share.
#pragma once

#include <string>
#include <string_view>

#include "cli/option.h"

namespace weir::cli {

Option image_pixels_option(int& pixels);

/// A path as it is typed in a chat, or as a terminal spells a file that is dropped on it: in
/// quotes, or with backslashes. "~/" is the home folder.
std::string typed_path(std::string_view typed);

}  // namespace weir::cli
