// What a template can name: Jinja's filters, tests and globals, and Python's methods.
#pragma once

#include <string_view>

#include "jinja/value.h"

namespace weir::jinja {

/// `value | name(arguments)`.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);

/// `value is name(arguments)`.
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

/// The method, bound to `self`, or undefined.
Value find_method(const Value& self, std::string_view name);

/// The function, or undefined. `namespace` is the evaluator's own.
Value find_global(std::string_view name);

/// `dict(...)`.
Dict make_dict(const Arguments& arguments);

/// A dict's entries as a list of pairs.
Value pairs_of(const Dict& dict);

/// What `raise_exception` throws.
struct Raised {
  std::string message;
};

}  // namespace weir::jinja
