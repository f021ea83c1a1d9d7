#include "grammar/pattern_syntax.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>

namespace weir::grammar {
namespace {

using Kind = Pattern::Kind;

CharSet digits() { return {{'0', '9'}}; }
CharSet word_letters() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }
CharSet line_ends() { return CharSet::of(U"\n\r\u2028\u2029"); }
CharSet spaces() {
  return line_ends() | CharSet{{0x2000, 0x200A}} |
         CharSet::of(U"\t\v\f \u00A0\u1680\u202F\u205F\u3000\uFEFF");
}

Pattern wrap(Kind kind, Pattern part) {
  Pattern whole{kind};
  whole.parts.push_back(std::move(part));
  return whole;
}

class Parser {
 public:
  Parser(std::u32string_view source, Budget& budget) : rest_(source), budget_(budget) {}

  Pattern whole() {
    Pattern pattern = choice(0);
    if (!rest_.empty()) refuse("it has a ')' with no '('");
    return pattern;
  }

 private:
  bool skip(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take() {
    if (rest_.empty()) refuse("it ends too soon");
    const char32_t next = rest_.front();
    rest_.remove_prefix(1);
    return next;
  }

  Pattern letter(CharSet letters) {
    budget_.spend(8 + letters.ranges().size());
    return {.kind = Kind::letter, .letters = std::move(letters)};
  }

  Pattern choice(int depth) {
    if (depth > max_nesting) refuse("its groups nest more than ", max_nesting, " deep");
    Pattern options{Kind::choice};
    do {
      Pattern sequence{Kind::sequence};
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
      options.parts.push_back(std::move(sequence));
    } while (skip(U"|"));
    return options;
  }

  Pattern repeated(Pattern part) {
    const auto counts = quantifier();
    if (!counts) return part;
    skip(U"?");  // Laziness changes where a match ends, not whether there is one.
    Pattern repeat = wrap(Kind::repeat, std::move(part));
    std::tie(repeat.min, repeat.max) = *counts;
    if (repeat.min > repeat.max) refuse("the counts of a repeat are out of order");
    return repeat;
  }

  std::optional<std::pair<std::uint32_t, std::uint32_t>> quantifier() {
    if (skip(U"*")) return {{0, unbounded}};
    if (skip(U"+")) return {{1, unbounded}};
    if (skip(U"?")) return {{0, 1}};
    const std::u32string_view before = rest_;
    if (skip(U"{")) {
      if (rest_.starts_with(',')) refuse("'{,n}' is not ECMA syntax; write '{0,n}'");
      if (const auto min = count()) {
        const std::uint32_t max = skip(U",") ? count().value_or(unbounded) : *min;
        if (skip(U"}")) return {{*min, max}};
      }
    }
    rest_ = before;  // A brace that opens no count is a letter.
    return std::nullopt;
  }

  std::optional<std::uint32_t> count() {
    std::optional<std::uint32_t> value;
    while (!rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9') {
      value = std::min<std::uint32_t>(value.value_or(0) * 10 + (take() - '0'), 100'000'000);
    }
    return value;
  }

  Pattern atom(int depth) {
    if (quantifier()) refuse("a repeat follows nothing that can be repeated");
    switch (const char32_t next = take()) {
      case '^': return {Kind::start};
      case '$': return wrap(Kind::not_ahead, letter(CharSet::all()));
      case '.': return letter(~line_ends());
      case '(': return group(depth);
      case '[': return letter(bracket());
      case '\\':
        if (auto letters = class_escape()) return letter(std::move(*letters));
        if (skip(U"b") || skip(U"B")) refuse("word boundaries are not supported");
        return letter(only(letter_escape()));
      default: return letter(only(next));
    }
  }

  static CharSet only(char32_t letter) { return {{letter, letter}}; }

  Pattern group(int depth) {
    Kind kind = Kind::sequence;
    if (skip(U"?=")) {
      kind = Kind::ahead;
    } else if (skip(U"?!")) {
      kind = Kind::not_ahead;
    } else if (skip(U"?<=") || skip(U"?<!")) {
      refuse("look-behind is not supported");
    } else if (skip(U"?<") || skip(U"?P<")) {
      name_before('>');
    } else if (!skip(U"?:") && skip(U"?")) {
      refuse("flags inside a pattern are not supported");
    }
    Pattern body = choice(depth + 1);
    if (!skip(U")")) refuse("it has a '(' with no ')'");
    return wrap(kind, std::move(body));
  }

  std::string name_before(char32_t end) {
    std::string name;
    for (char32_t next = take(); next != end; next = take()) name += next < 0x80 ? next : '?';
    return name;
  }

  CharSet bracket() {
    const bool negated = skip(U"^");
    std::vector<Range> ranges;
    // One letter; or a whole class, which is added at once and can end no range.
    const auto member = [&]() -> std::optional<char32_t> {
      if (!skip(U"\\")) return take();
      const auto letters = class_escape();
      if (!letters) return skip(U"b") ? U'\b' : letter_escape();
      budget_.spend(letters->ranges().size());
      ranges.insert(ranges.end(), letters->ranges().begin(), letters->ranges().end());
      return std::nullopt;
    };
    while (!skip(U"]")) {
      const auto first = member();
      if (first) ranges.push_back({*first, *first});
      if (rest_.starts_with(U"-]") || !skip(U"-")) continue;
      const auto last = member();
      if (first && last) {
        if (*first > *last) refuse("the ends of a range are out of order");
        ranges.push_back({*first, *last});
      } else {
        ranges.push_back({'-', '-'});
        if (last) ranges.push_back({*last, *last});
      }
    }
    const CharSet letters(std::move(ranges));
    return negated ? ~letters : letters;
  }

  std::optional<CharSet> class_escape() {
    if (skip(U"d")) return digits();
    if (skip(U"D")) return ~digits();
    if (skip(U"w")) return word_letters();
    if (skip(U"W")) return ~word_letters();
    if (skip(U"s")) return spaces();
    if (skip(U"S")) return ~spaces();
    const bool negated = skip(U"P{");
    if (!negated && !skip(U"p{")) return std::nullopt;
    const std::string name = name_before('}');
    budget_.spend(name.find('=') == name.npos ? 2'000
                                              : 200'000);  // Some are a search of all Unicode.
    const auto letters = CharSet::property(name);
    if (!letters) refuse("the Unicode property ", quote(name), " is not supported");
    return negated ? ~*letters : *letters;
  }

  char32_t letter_escape() {
    switch (const char32_t next = take()) {
      case 'f': return '\f';
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'v': return '\v';
      case 'x': return hex(2);
      case 'u': return unicode_escape();
      case 'c': return take() % 32;
      case '0':
        if (count()) refuse("octal escapes are not supported");
        return 0;
      default:
        if (next == 'k' || digits().contains(next)) refuse("back-references are not supported");
        if (next != '_' && word_letters().contains(next)) {
          refuse("'\\", static_cast<char>(next), "' is not an ECMA escape");
        }
        return next;
    }
  }

  char32_t unicode_escape() {
    if (skip(U"{")) {
      char32_t value = hex(1);
      while (value <= last_char && !skip(U"}")) value = value * 16 + hex(1);
      if (value > last_char) refuse("an escape is past the last character");
      return value;
    }
    const char32_t high = hex(4);
    if (high < 0xD800 || high > 0xDBFF) return high;
    const std::u32string_view before = rest_;
    if (skip(U"\\u") && !skip(U"{")) {
      const char32_t low = hex(4);
      if (low >= 0xDC00 && low <= 0xDFFF) return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
    }
    rest_ = before;
    return high;
  }

  char32_t hex(int length) {
    char32_t value = 0;
    for (int i = 0; i < length; ++i) {
      const std::size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(take());
      if (digit == std::u32string_view::npos) refuse("an escape lacks a hexadecimal digit");
      value = value * 16 + (digit < 16 ? digit : digit - 6);
    }
    return value;
  }

  std::u32string_view rest_;
  Budget& budget_;
};

}  // namespace

Pattern parse_pattern(std::string_view source, Budget& budget) {
  budget.spend(source.size());
  const std::u32string letters = code_points(source);
  return Parser(letters, budget).whole();
}

}  // namespace weir::grammar
