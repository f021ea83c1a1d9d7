#pragma once

#include <optional>
#include <string_view>

#include "jinja/value.h"
#include "json/json.h"

namespace weir::jinja {

/// The value that Python's json.loads gives, with every string marked as a user's.
Value from_json(const Json& json);

/// The same from text. Nothing if it is not JSON, or nests too deeply.
std::optional<Value> parse_json(std::string_view text);

}  // namespace weir::jinja
