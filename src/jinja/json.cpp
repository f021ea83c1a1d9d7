#include "jinja/json.h"

#include <algorithm>
#include <limits>

#include "json/parse.h"

namespace weir::jinja {

Value from_json(const Json& json) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return json.truthy();
  if (json.is_string()) return MarkedText(json.text(), true);
  if (const auto integer = json.integer<std::int64_t>()) return *integer;
  if (json.is_integer()) {
    constexpr double largest = std::numeric_limits<double>::max();
    return Value::long_integer(std::clamp(json.number(), -largest, largest), json.text());
  }
  if (json.is_number()) return json.number();
  List items;
  items.reserve(json.items().size());
  for (const Json& item : json.items()) items.push_back(from_json(item));
  if (json.is_array()) return items;
  Dict members;
  for (std::size_t i = 0; i < items.size(); ++i) {
    members.set(MarkedText(json.keys()[i], true), std::move(items[i]));
  }
  return members;
}

std::optional<Value> parse_json(std::string_view text) {
  const std::optional<Json> json = json::try_parse(text);
  return json ? std::optional(from_json(*json)) : std::nullopt;
}

}  // namespace weir::jinja
