#include "grammar/char_set.h"

#include <unicode/uset.h>

#include <algorithm>

#include "base/utf8.h"
#include "grammar/limits.h"

namespace weir::grammar {
namespace {

constexpr Range surrogates{0xD800, 0xDFFF};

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

std::optional<CharSet> CharSet::property(std::string_view name) {
  if (name.find_first_of("\\[]{}") != name.npos) return std::nullopt;
  const std::string source = concat("\\p{", name, '}');
  const std::u16string units(source.begin(), source.end());
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUSetPointer set(
      uset_openPattern(units.data(), static_cast<int>(units.size()), &status));
  if (U_FAILURE(status)) return std::nullopt;
  std::vector<Range> ranges;
  for (int i = 0; i < uset_getRangeCount(set.getAlias()); ++i) {
    UChar32 first = 0, last = 0;
    uset_getItem(set.getAlias(), i, &first, &last, nullptr, 0, &status);
    ranges.push_back({static_cast<char32_t>(first), static_cast<char32_t>(last)});
  }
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
