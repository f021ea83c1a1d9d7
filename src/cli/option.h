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

#include "base/option_tables.h"

namespace weir::cli {

struct Option {
  /// What the value is, which decides how it is parsed and how the shell completes it.
  enum class Kind {
    text,
    flag,
    path,   ///< "~" is expanded, and an empty one is refused.
    model,  ///< A path, or a hub id.
    repo,   ///< A hub id.
  };

  std::string name;        ///< "--top-k", or "MODEL" for a positional argument.
  std::string value_name;  ///< "N" in the help.
  std::string help;
  /// Called for each use, in order. It throws `invalid_argument`, and the parser adds the name.
  std::function<void(const std::string& value)> take;
  Kind kind = Kind::text;
  std::vector<std::string_view> words;  ///< Values that the shell offers.
  bool required = false;
  bool repeats = false;  ///< Of a positional argument: it takes all that are left.

  /// Calls `take`, with a path made ready first.
  void give(const std::string& value) const;

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_path() const { return kind == Kind::path || kind == Kind::model; }
};

using Options = std::vector<Option>;

Options join(std::initializer_list<Options> groups);

/// All of `text` as an int, a std::uint64_t or a float, or throws. CLI11 would read "010" as 8 and
/// "-1" as a large unsigned number, and its sizes have no fractions.
template <class Number>
Number parse_number(std::string_view text);

/// Bytes, from a size such as "512MiB", "1.5G" or "0". Throws if it is none.
std::uint64_t parse_size(std::string_view text);

Option flag(std::string name, std::string help, bool& target);

/// It is required if the target is a plain string, and not an optional one.
template <class Target>
Option positional(std::string name, Option::Kind kind, std::string help, Target& target) {
  const auto take = [&target](const std::string& value) { target = value; };
  return {std::move(name), "", std::move(help), take, kind, {}, std::same_as<Target, std::string>};
}

/// The target is a string, or an optional one.
Option path(std::string name, std::string value_name, std::string help, auto& target) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& value) { target = value; }, Option::Kind::path};
}

/// With no range, the library checks the number.
template <class Number, class Target>
Option number_as(std::string name, std::string help, Target& target, std::optional<Range> range) {
  return {std::move(name), std::numeric_limits<Number>::is_integer ? "N" : "X", std::move(help),
          [&target, range](const std::string& text) {
            const auto value = parse_number<Number>(text);
            if (const auto fault = range ? range->fault(value) : std::nullopt) {
              fail(ErrorKind::invalid_argument, "it ", *fault);
            }
            target = value;
          }};
}

template <class Number>
Option number(std::string name, std::string help, std::optional<Number>& target,
              std::optional<Range> range = {}) {
  return number_as<Number>(std::move(name), std::move(help), target, range);
}

/// A whole number, from `min` to `max`.
Option count(std::string name, std::string help, int& target, int min, std::optional<int> max = {});

/// One of the words, whose index `take` gets.
Option choice(std::string name, std::string help, const std::vector<std::string_view>& words,
              const std::function<void(std::size_t)>& take);

/// One of some values of an enumeration, spelt as its `to_string` spells them.
template <class Enum>
Option choice(std::string name, std::string help, Enum& target, const std::vector<Enum>& values) {
  std::vector<std::string_view> words;
  words.reserve(values.size());
  for (const Enum value : values) words.push_back(to_string(value));
  return choice(std::move(name), std::move(help), words,
                [&target, values](std::size_t index) { target = values[index]; });
}

}  // namespace weir::cli
