#include "cli/option.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/ascii.h"
#include "base/error.h"
#include "os/paths.h"

namespace weir::cli {

/// An empty path is most often an unset shell variable, and must not switch its option off.
void Option::give(const std::string& value) const {
  take(is_path() ? expand_home(value) : value);
  if (is_path() && value.empty()) fail(ErrorKind::invalid_argument, "it is empty; give a path");
}

Options join(std::initializer_list<Options> groups) {
  Options all;
  for (const Options& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

template <class Number>
Number parse_number(std::string_view text) {
  const bool has_plus = text.starts_with('+') && !text.starts_with("+-");
  Number value{};
  const auto [end, error] = std::from_chars(text.begin() + has_plus, text.end(), value);
  if (error == std::errc::result_out_of_range) {
    fail(ErrorKind::invalid_argument, quote(text), " is out of range");
  }
  if (error != std::errc() || end != text.end()) {
    fail(ErrorKind::invalid_argument, quote(text), " is not ",
         std::is_floating_point_v<Number> ? "a number such as 0.5"
         : std::is_signed_v<Number>       ? "a whole number"
                                          : "a whole number from 0 up");
  }
  return value;
}

template int parse_number(std::string_view);
template std::uint64_t parse_number(std::string_view);
template float parse_number(std::string_view);

std::uint64_t parse_size(std::string_view text) {
  double number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
  std::string unit = lower_case({end, text.end()});
  const std::size_t prefix = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != unit.npos) {
    unit.erase(0, 1);
    number *= std::pow(unit == "b" ? 1000 : 1024, prefix + 1);
  }
  const bool known = unit.empty() || unit == "b" || (prefix != unit.npos && unit == "ib");
  if (!known || !(number >= 0 && number < 0x1p62)) {
    fail(ErrorKind::invalid_argument, quote(text), " is not a size such as 8GiB or 500MiB");
  }
  return static_cast<std::uint64_t>(number);
}

Option flag(std::string name, std::string help, bool& target) {
  return {std::move(name), "", std::move(help), [&target](const std::string&) { target = true; },
          Option::Kind::flag};
}

Option count(std::string name, std::string help, int& target, int min, std::optional<int> max) {
  const Range range{static_cast<float>(min), max ? static_cast<float>(*max) : Range::largest};
  return number_as<int>(std::move(name), std::move(help), target, range);
}

Option choice(std::string name, std::string help, const std::vector<std::string_view>& words,
              const std::function<void(std::size_t)>& take) {
  const auto find = [words, take](const std::string& text) {
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) {
      fail(ErrorKind::invalid_argument, quote(text), " is not one of ",
           fmt::to_string(fmt::join(words, ", ")));
    }
    take(found - words.begin());
  };
  return {std::move(name),    fmt::to_string(fmt::join(words, "|")),
          std::move(help),    find,
          Option::Kind::text, words};
}

}  // namespace weir::cli
