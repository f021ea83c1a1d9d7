// Python's operations on strings. Each keeps the marks of the bytes that it keeps, and treats a
// byte that is not UTF-8 as a character.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"
#include "jinja/value.h"

namespace weir::jinja {

constexpr std::size_t npos = std::string_view::npos;

/// Appending, on the budget.
void append(MarkedText& out, std::string_view text);
void append(MarkedText& out, const MarkedText& text);
void append(MarkedText& out, const MarkedText& text, Span part);

/// Calls `visit(code, span)` for each character.
template <class Visit>
void for_each_character(std::string_view text, Visit&& visit) {
  for (std::size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    visit(character.code, Span{at, at + character.size});
    at += character.size;
  }
}

/// Replaces each character by what `write` appends for it.
MarkedText map_characters(const MarkedText& text,
                          const std::function<void(std::string&, char32_t)>& write);

/// As markup, with entities for the characters that HTML reserves, unless it is markup already.
Value escaped(const Value& value);

std::size_t count_characters(std::string_view text);

/// The bytes of `count` characters from the `first`th on, which the text must have.
Span locate_characters(std::string_view text, std::size_t first, std::size_t count);

/// Where each character starts, and then the size of the text.
std::vector<std::size_t> character_offsets(std::string_view text);

/// As `std::string_view::find`, but in linear time and on the budget.
std::size_t search(std::string_view text, std::string_view wanted, std::size_t from = 0);

/// Python's `isspace`.
bool is_space(char32_t code);

enum class Ends { left, right, both };

/// What is left after `strip`. `characters` is a string, or nothing for white space.
Span stripped(std::string_view text, Ends ends, const Value& characters = {});

/// `split`, or `rsplit` if `from_right`. `separator` is a string, or nothing for white space.
/// A negative `max` means every time, here and in `replace`.
List split(const MarkedText& text, const Value& separator, std::int64_t max, bool from_right);

List split_lines(const MarkedText& text, bool keep_ends);

MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with,
                   std::int64_t max);

MarkedText join(const MarkedText& separator, const List& items);

enum class Case {
  lower,
  upper,
  capitalised,
  python_title,  ///< A word starts after anything but a letter.
  jinja_title,   ///< A word starts after a space, a hyphen or an opening bracket.
};

MarkedText change_case(const MarkedText& text, Case wanted);

}  // namespace weir::jinja
