// UTF-8 and JSON's escapes both write a character's number a few bits at a time.
#include "grammar/spelling.h"

#include <algorithm>

#include "json/json.h"

namespace weir::grammar {
namespace {

/// One byte, which carries the next `bits` of the number, added to `base`.
struct Place {
  int bits;
  int base;
  bool hexadecimal = false;
};

constexpr Place continuation{6, 0x80};
constexpr Place nibble{4, 0, true};
constexpr Place backslash{0, '\\'};
constexpr Place letter_u{0, 'u'};
constexpr Place hex_d{0, 0xD, true};

/// The characters of the set from `origin` on, as far as `places` can count.
Term digits(Grammar& grammar, const CharSet& letters, char32_t origin,
            std::span<const Place> places) {
  int bits = 0;
  for (const Place& place : places) bits += place.bits;
  const char32_t last = origin + (1U << bits) - 1;
  const auto range = std::ranges::partition_point(letters.ranges(),
                                                  [&](const Range& r) { return r.last < origin; });
  if (range == letters.ranges().end() || range->first > last) return Term::nothing;
  if (places.empty()) return Term::empty;

  const bool full = range->first <= origin && range->last >= last;
  const Place& place = places.front();
  std::map<Term, ByteSet> by_tail;
  Term tail = Term::nothing;
  for (int digit = 0; digit < 1 << place.bits; ++digit) {
    if (digit == 0 || !full) {
      tail = digits(grammar, letters, origin + (digit << (bits - place.bits)), places.subspan(1));
    }
    const int value = place.base + digit;
    if (place.hexadecimal) {
      by_tail[tail].set("0123456789abcdef"[value]).set("0123456789ABCDEF"[value]);
    } else {
      by_tail[tail].set(value);
    }
  }
  std::vector<Term> options;
  options.reserve(by_tail.size());
  for (const auto& [rest, leads] : by_tail) {
    options.push_back(grammar.sequence(grammar.bytes(leads), rest));
  }
  return grammar.choice(std::move(options));
}

}  // namespace

Term spell(Grammar& grammar, const CharSet& letters, Spelling spelling) {
  std::vector<Term> options;
  const auto add = [&](const CharSet& some, char32_t origin, std::initializer_list<Place> places) {
    options.push_back(digits(grammar, letters & some, origin, places));
  };
  add({{0x80, 0x7FF}}, 0, {{5, 0xC0}, continuation});
  add({{0x800, 0xFFFF}}, 0, {{4, 0xE0}, continuation, continuation});
  add({{0x10000, last_char}}, 0, {{3, 0xF0}, continuation, continuation, continuation});
  if (spelling == Spelling::raw) {
    add({{0, 0x7F}}, 0, {{7, 0}});
    return grammar.choice(std::move(options));
  }
  add(CharSet{{0x20, 0x7F}} & ~CharSet::of(U"\"\\"), 0, {{7, 0}});
  if (spelling == Spelling::canonical) {
    for (char letter = 0; letter <= '\\'; ++letter) {
      std::string escaped;
      json::escape(escaped, {&letter, 1});
      if (escaped.size() > 1 && letters.contains(letter))
        options.push_back(grammar.literal(escaped));
    }
    return grammar.choice(std::move(options));
  }
  add({{0, 0x1F}, {0x7F, 0xFFFF}}, 0, {backslash, letter_u, nibble, nibble, nibble, nibble});
  add({{0x10000, last_char}}, 0x10000,
      {backslash,
       letter_u,
       hex_d,
       {2, 0x8, true},
       nibble,
       nibble,
       backslash,
       letter_u,
       hex_d,
       {2, 0xC, true},
       nibble,
       nibble});
  constexpr std::string_view escaped = "\"\\/\b\f\n\r\t";
  constexpr std::string_view escapes = "\"\\/bfnrt";
  ByteSet marks;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    marks[escapes[i]] = letters.contains(escaped[i]);
  }
  options.push_back(grammar.sequence(grammar.literal("\\"), grammar.bytes(marks)));
  return grammar.choice(std::move(options));
}

}  // namespace weir::grammar
