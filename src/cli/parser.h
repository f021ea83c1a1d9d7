#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/option.h"

namespace weir::cli {

/// Gives each option its values, or throws `invalid_argument`. Returns the help if it is asked for.
std::optional<std::string> parse(std::string_view command, std::string_view summary,
                                 const Options& options, std::span<char*> arguments);

}  // namespace weir::cli
