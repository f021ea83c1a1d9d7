#pragma once

#include <span>
#include <string>
#include <string_view>

namespace weir::cli {

/// "did you mean --top-k?" if one of the names is near enough to what was typed, else `otherwise`.
std::string suggest(std::string_view typed, std::span<const std::string_view> names,
                    std::string_view otherwise);

}  // namespace weir::cli
