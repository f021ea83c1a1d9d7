#include "grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>

#include "base/utf8.h"
#include "grammar/limits.h"

namespace weir::grammar {
namespace {

constexpr Range surrogates{0xD800, 0xDFFF};

/// Every two-letter general category, such as "Lu".
const std::map<std::string_view, std::vector<Range>>& categories() {
  static const auto table = [] {
    std::map<std::string_view, std::vector<Range>> found;
    char32_t first = 0;
    for (char32_t next = 1; next <= last_char + 1; ++next) {
      if (next > last_char || utf8proc_category(next) != utf8proc_category(first)) {
        found[utf8proc_category_string(first)].push_back({first, next - 1});
        first = next;
      }
    }
    return found;
  }();
  return table;
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end());
  std::vector<Range> merged;
  for (const Range& range : ranges) {
    if (!merged.empty() && range.first <= merged.back().last + 1) {
      merged.back().last = std::max(merged.back().last, range.last);
    } else {
      merged.push_back(range);
    }
  }
  for (const auto [first, last] : merged) {
    if (first < surrogates.first) {
      ranges_.push_back({first, std::min<char32_t>(last, surrogates.first - 1)});
    }
    if (last > surrogates.last) {
      ranges_.push_back({std::max<char32_t>(first, surrogates.last + 1), last});
    }
  }
}

CharSet CharSet::of(std::u32string_view letters) {
  std::vector<Range> ranges;
  for (const char32_t letter : letters) ranges.push_back({letter, letter});
  return CharSet(std::move(ranges));
}

std::optional<CharSet> CharSet::category(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> long_names[] = {
      {"Letter", "L"},    {"Uppercase_Letter", "Lu"}, {"Lowercase_Letter", "Ll"}, {"Mark", "M"},
      {"Number", "N"},    {"Decimal_Number", "Nd"},   {"Punctuation", "P"},       {"Symbol", "S"},
      {"Separator", "Z"}, {"Space_Separator", "Zs"},  {"Control", "Cc"}};
  for (const auto& [long_name, short_name] : long_names) {
    if (name == long_name) name = short_name;
  }
  std::vector<Range> ranges;
  for (const auto& [category, members] : categories()) {
    if (category.starts_with(name)) ranges.insert(ranges.end(), members.begin(), members.end());
  }
  if (name.empty() || ranges.empty()) return std::nullopt;
  return CharSet(std::move(ranges));
}

bool CharSet::contains(char32_t letter) const {
  const auto range = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](const Range& r) { return r.last < letter; });
  return range != ranges_.end() && range->first <= letter;
}

CharSet CharSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  if (next <= last_char) gaps.push_back({next, last_char});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

std::u32string code_points(std::string_view text) {
  std::u32string letters;
  while (!text.empty()) {
    const Character letter = first_character(text);
    if (!letter.valid) refuse("it is not valid UTF-8");
    letters += letter.code;
    text.remove_prefix(letter.size);
  }
  return letters;
}

}  // namespace weir::grammar
