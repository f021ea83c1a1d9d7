#include "chat/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace weir::chat {

StopStrings::Pattern::Pattern(std::string string)
    : text(std::move(string)), fallback(text.size() + 1) {
  for (std::size_t i = 1; i < text.size(); ++i) fallback[i + 1] = after(fallback[i], text[i]);
}

std::size_t StopStrings::Pattern::after(std::size_t matched, char byte) const {
  while (matched > 0 && text[matched] != byte) matched = fallback[matched];
  return matched + (text[matched] == byte);
}

StopStrings::StopStrings(std::span<const std::string> strings) {
  for (const std::string& string : strings) {
    if (!string.empty()) patterns_.emplace_back(replace_invalid(string));
  }
}

void StopStrings::feed(std::string_view text, bool armed, std::string& out) {
  if (matched_) return;
  for (const char byte : text) {
    held_ += byte;
    for (Pattern& pattern : patterns_) {
      pattern.state = pattern.after(pattern.state, byte);
      if (pattern.state < pattern.text.size()) continue;
      if (armed && (!matched_ || matched_->size() < pattern.state)) matched_ = pattern.text;
      pattern.state = pattern.fallback[pattern.state];
    }
    if (matched_) {
      held_.resize(held_.size() - matched_->size());
      return flush(out);
    }
  }
  std::size_t keep = 0;
  for (const Pattern& pattern : patterns_) keep = std::max(keep, pattern.state);
  out.append(held_, 0, held_.size() - keep);
  held_.erase(0, held_.size() - keep);
}

bool StopStrings::has(std::string_view string) const {
  return std::ranges::count(patterns_, string, &Pattern::text) > 0;
}

void StopStrings::flush(std::string& out) {
  out += std::exchange(held_, {});
  for (Pattern& pattern : patterns_) pattern.state = 0;
}

}  // namespace weir::chat
