#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace weir::text::jinja {

/// The value that Python's json.loads gives, with every string marked as a user's. Nothing if the
/// text is not JSON, or nests more than 128 deep.
std::optional<Value> parse_json(std::string_view json);

}  // namespace weir::text::jinja
