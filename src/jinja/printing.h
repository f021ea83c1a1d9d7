// Values to text, spelt as Python spells them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "jinja/value.h"

namespace weir::jinja {

/// Appends `str(value)`. An undefined value is empty.
void print(MarkedText& out, const Value& value);

/// `str(value)`.
Value to_string(const Value& value);

/// The arguments of `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

MarkedText to_json(const Value& value, const JsonStyle& style = {});

/// `format % values`, with the conversions s, r, d and f.
Value percent_format(const MarkedText& format, const List& values);

/// `format.format(...)`, with plain, numbered and named fields.
Value brace_format(const MarkedText& format, const Arguments& arguments);

}  // namespace weir::jinja
