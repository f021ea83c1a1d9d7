#include "grammar/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "grammar/pattern.h"

namespace weir::grammar {
namespace {

/// A magnitude's digits, on either side of the point.
struct Digits {
  std::string whole;
  std::string fraction;  ///< It ends in no zero.

  explicit Digits(Number value) {
    char buffer[400];
    const double size = std::fabs(value.nearest);
    const int rest = value.nearest < 0 ? -value.rest : value.rest;
    const auto written =
        rest != 0 ? std::to_chars(buffer, std::end(buffer),
                                  static_cast<std::uint64_t>(static_cast<__int128>(size) + rest))
        : value.is_whole()
            ? std::to_chars(buffer, std::end(buffer), size, std::chars_format::fixed, 0)
            : std::to_chars(buffer, std::end(buffer), size, std::chars_format::fixed);
    char* point = std::find(buffer, written.ptr, '.');
    whole.assign(buffer, point);
    if (point != written.ptr) fraction.assign(point + 1, written.ptr);
  }
};

enum class Notation { integer, decimal, scientific };

/// Negative zero is left out, so that a minus sign always means "below zero".
const Dfa& syntax(Notation notation) {
  static const auto all = [] {
    const std::string integer = R"(^(?!-[0.]*([eE]|$))-?(0|[1-9]\d*))";
    Budget budget;
    return std::vector{compile_pattern(integer + "$", budget),
                       compile_pattern(integer + R"((\.\d+)?$)", budget),
                       compile_pattern(integer + R"((\.\d+)?([eE][+-]?\d\d?)?$)", budget)};
  }();
  return all[static_cast<int>(notation)];
}

constexpr std::string_view numeral_letters = "+-.0123456789Ee";

Range only(char letter) { return {static_cast<char32_t>(letter), static_cast<char32_t>(letter)}; }

/// Compares a well-formed numeral with a bound, digit by digit. It ignores an exponent.
struct Comparison {
  enum class Part { whole, fraction, exponent } part = Part::whole;
  bool negative = false;
  std::size_t place = 0;  ///< Digits read in this part, as far as they matter.
  int order = 0;          ///< Of the magnitudes, by the first digit that differed.
  auto operator<=>(const Comparison&) const = default;  // NOLINT(modernize-use-nullptr)

  /// The order of the magnitudes, once the whole part is over.
  int whole_order(const Digits& bound) const {
    if (part != Part::whole || place == bound.whole.size()) return order;
    return place < bound.whole.size() ? -1 : 1;
  }

  int final_order(const Digits& bound) const {
    const std::size_t compared = part == Part::fraction ? place : 0;
    const int so_far = whole_order(bound);
    return so_far == 0 && compared < bound.fraction.size() ? -1 : so_far;
  }

  Comparison read(char letter, const Digits& bound) const {
    if (part == Part::exponent || letter == '+') return *this;
    if (letter == '-') return {part, true, place, order};
    if (letter == '.') return {Part::fraction, negative, 0, whole_order(bound)};
    if (letter > '9') return {Part::exponent, negative, 0, final_order(bound)};
    if (part == Part::fraction && order != 0) return {part, negative, 0, order};
    const std::string& digits = part == Part::whole ? bound.whole : bound.fraction;
    const char theirs = place < digits.size() ? digits[place] : '0';
    return {part, negative, std::min(place + 1, digits.size() + 1),
            order != 0 ? order : (letter > theirs) - (letter < theirs)};
  }
};

/// The numerals above a bound if `side` is 1, or below it if -1.
Dfa beyond(Bound bound, int side, Budget& budget) {
  const Digits digits(bound.value);
  return Dfa::explore(Comparison{}, budget, [&](const Comparison& state, auto add) {
    for (const char letter : numeral_letters) add(only(letter), state.read(letter, digits));
    const int sign = state.negative ? -1 : 1;
    const int order =
        state.negative != (bound.value.nearest < 0) ? sign : sign * state.final_order(digits);
    return order == side || (order == 0 && !bound.exclusive);
  });
}

/// Long division, with numeral and divisor both scaled until the divisor is whole.
Dfa multiples(Number step, Budget& budget) {
  const Digits digits(step);
  const int places = static_cast<int>(digits.fraction.size());
  const std::string scaled = digits.whole + digits.fraction;
  std::uint64_t divisor = 0;
  if (std::from_chars(scaled.data(), scaled.data() + scaled.size(), divisor).ec != std::errc() ||
      divisor > max_states) {
    refuse("its multipleOf has too many digits");
  }
  using State = std::pair<std::uint64_t, int>;  // The remainder, and places read or -1.
  return Dfa::explore(State{0, -1}, budget, [&](State state, auto add) {
    auto [remainder, read] = state;
    add(only('-'), state);
    if (read < 0) add(only('.'), State{remainder, 0});
    if (read == places) add(only('0'), state);
    for (char digit = '0'; digit <= '9' && read != places; ++digit) {
      add(only(digit), State{(remainder * 10 + (digit - '0')) % divisor, read < 0 ? -1 : read + 1});
    }
    for (int place = std::max(read, 0); place < places; ++place) {
      remainder = remainder * 10 % divisor;
    }
    return remainder == 0;
  });
}

/// A reader of doubles takes 0.99999999999999999 for 1, so "below 1" becomes "at most the double
/// before 1". A bound past 64 bits was itself rounded when it was read, and gives way likewise.
Bound safe_for_doubles(Bound bound, int side, bool integer) {
  const bool rounded = bound.value >= Number{0x1p64} || bound.value < Number{-0x1p63};
  if (!rounded && (integer || !bound.exclusive || bound.value.nearest == 0)) return bound;
  const double inward = side * std::numeric_limits<double>::max();
  const double nearest = bound.value.nearest;
  return nearest == inward ? bound : Bound{{std::nextafter(nearest, inward)}};
}

}  // namespace

Numerals numerals(NumberShape shape, Budget& budget) {
  if (shape.min && shape.min == shape.max && shape.min->value.is_whole()) {
    shape.integer = true;
  }
  const auto only_sign = [](const std::optional<Bound>& b) { return !b || b->value.nearest == 0; };
  const bool scientific = only_sign(shape.min) && only_sign(shape.max) && shape.multiple_of.empty();
  Dfa texts = syntax(shape.integer ? Notation::integer
                     : scientific  ? Notation::scientific
                                   : Notation::decimal);
  for (const auto& [bound, side] : {std::pair{shape.min, 1}, std::pair{shape.max, -1}}) {
    if (!bound) continue;
    const Bound safe = safe_for_doubles(*bound, side, shape.integer);
    texts = texts.intersect(beyond(safe, side, budget), budget);
  }
  for (const Number step : shape.multiple_of) {
    texts = texts.intersect(multiples(step, budget), budget);
  }
  // A multiple stays one only while a double holds all its digits.
  const std::uint32_t usual = shape.integer || shape.multiple_of.empty() ? 24 : 15;
  const std::uint32_t shortest = texts.empty() ? 0 : texts.distances()[0];
  return {std::move(texts), std::max(usual, shortest)};
}

}  // namespace weir::grammar
