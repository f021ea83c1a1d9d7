#pragma once

#include <string_view>

namespace weir {

/// As `text.find`, but in linear time whatever the two hold.
std::size_t find_linearly(std::string_view text, std::string_view wanted, std::size_t from);

}  // namespace weir
