#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weir::hub {

struct Id {
  std::string repo;   ///< "OWNER/NAME", safe in a URL and in a path.
  std::string quant;  ///< What follows the colon, or empty.
};

/// Nothing, unless the repository's name obeys the hub's rules.
std::optional<Id> parse_id(std::string_view text);

}  // namespace weir::hub
