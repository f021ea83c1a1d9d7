#pragma once

#include <array>
#include <string_view>

namespace weir {

/// The values of `reasoning_effort`, from the least thought to the most.
inline constexpr std::array<std::string_view, 7> effort_levels = {
    "none", "minimal", "low", "medium", "high", "xhigh", "max"};

}  // namespace weir
