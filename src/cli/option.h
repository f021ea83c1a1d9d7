// Options as data: one list gives a command its parsing and its help.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::cli {

struct Option {
  std::string name;        ///< "--top-k", or "MODEL" for a positional argument.
  std::string value_name;  ///< "N" in the help. A flag has none.
  std::string help;
  /// Called for each use, in order. It throws `invalid_argument`, and the parser adds the name.
  std::function<void(const std::string& value)> take;
  bool required = false;
};

using Options = std::vector<Option>;

Options join(std::initializer_list<Options> groups);

/// All of `text` as an int, a std::uint64_t or a float, or throws.
template <class Number>
Number parse_number(std::string_view text);

/// The index of `text` among `names`, or throws.
std::size_t parse_choice(std::string_view text, const std::vector<std::string_view>& names);

Option flag(std::string name, std::string help, bool& target);
Option positional(std::string name, std::string help, std::optional<std::string>& target);
Option required_positional(std::string name, std::string help, std::string& target);

/// A whole number, no lower than `min`.
Option count(std::string name, std::string help, int& target, int min);

/// Bytes, from a size such as "512MiB", "1.5G" or "0". Throws if it is none.
std::uint64_t parse_size(std::string_view text);

/// A number whose range is for the library to check.
template <class Number>
Option number(std::string name, std::string help, std::optional<Number>& target) {
  return {std::move(name), std::numeric_limits<Number>::is_integer ? "N" : "X", std::move(help),
          [&target](const std::string& value) { target = parse_number<Number>(value); }};
}

/// One of an enumeration's values, spelt as its `to_string` spells them.
template <class Enum>
Option choice(std::string name, std::string help, Enum& target, std::vector<Enum> values) {
  std::vector<std::string_view> names;
  std::string spellings;
  for (const Enum value : values) {
    names.push_back(to_string(value));
    (spellings += spellings.empty() ? "" : "|") += names.back();
  }
  return {std::move(name), spellings, std::move(help),
          [&target, names, values = std::move(values)](const std::string& value) {
            target = values[parse_choice(value, names)];
          }};
}

}  // namespace weir::cli
