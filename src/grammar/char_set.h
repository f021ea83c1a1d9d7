#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::grammar {

inline constexpr char32_t last_char = 0x10FFFF;

struct Range {
  char32_t first;
  char32_t last;
  auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// A set of Unicode scalar values: it never holds a surrogate.
class CharSet {
 public:
  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);  ///< In any order, and they may overlap.
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector<Range>(ranges)) {}

  static CharSet all() { return {{0, last_char}}; }
  static CharSet of(std::u32string_view letters);

  /// A Unicode property, as in \p{Lu}, \p{Emoji} or \p{Script=Han}.
  static std::optional<CharSet> property(std::string_view name);

  /// Ascending, and no two touch.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool contains(char32_t letter) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;  // NOLINT(modernize-use-nullptr)

 private:
  std::vector<Range> ranges_;
};

/// The characters of UTF-8 text. It refuses malformed text.
std::u32string code_points(std::string_view text);

}  // namespace weir::grammar
