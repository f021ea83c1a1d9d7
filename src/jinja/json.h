#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "jinja/value.h"

namespace weir::jinja {

inline constexpr std::size_t deepest_json = 128;

/// The value that Python's json.loads gives, with every string marked as a user's. Nothing if the
/// text is not JSON, or nests too deeply.
std::optional<Value> parse_json(std::string_view json, std::size_t deepest = deepest_json);

/// The same for a client's document. Half a surrogate pair becomes U+FFFD, and a number may be past
/// a double's range. Throws `invalid_argument` with a predicate: "is not valid JSON at byte 7:
/// ...".
Value read_json(std::string json);

}  // namespace weir::jinja
