#pragma once

#include <cstdint>
#include <string_view>

#include "jinja/value.h"

namespace weir::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  remainder,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value apply(Operator op, const Value& left, const Value& right);

/// Python's <.
bool less(const Value& left, const Value& right);

std::size_t length(const Value& value);

/// What a loop over the value visits, as a list or a tuple.
Value iterate(const Value& value);

/// `value.name`: a method or an attribute, else the item of that name, else undefined.
Value get_attribute(const Value& value, std::string_view name);

/// `value[key]`: the item, else the attribute of that name, else undefined.
Value get_item(const Value& value, const Value& key);

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace weir::jinja
