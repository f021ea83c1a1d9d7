#pragma once

#include <string>
#include <string_view>

#include "base/format.h"

namespace weir {

/// The cache's salt for those who share `salt` and are `who`, if that is not empty. No choice of
/// `salt` gives another's result, so the most trusted part is added last.
inline std::string narrow_salt(const std::string& salt, std::string_view kind,
                               std::string_view who) {
  return who.empty() ? salt : concat(kind, ' ', who.size(), ' ', who, salt);
}

/// The fields in which a gateway names its users.
inline constexpr std::string_view user_fields[] = {"user", "safety_identifier"};

}  // namespace weir
