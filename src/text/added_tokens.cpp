#include "text/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace weir::text {
namespace {

bool is_word_character(char32_t code) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

bool stands_alone(std::string_view text, Span span) {
  return (span.begin == 0 || !is_word_character(last_character(text.substr(0, span.begin)).code)) &&
         (span.end == text.size() ||
          !is_word_character(first_character(text.substr(span.end)).code));
}

Span with_white_space(const AddedToken& token, std::string_view text, Span span, std::size_t from) {
  while (token.lstrip && span.begin > from) {
    const Character before = last_character(text.substr(from, span.begin - from));
    if (!is_white_space(before.code)) break;
    span.begin -= before.size;
  }
  while (token.rstrip && span.end < text.size()) {
    const Character after = first_character(text.substr(span.end));
    if (!is_white_space(after.code)) break;
    span.end += after.size;
  }
  return span;
}

/// How many bytes from `at` on are no user's.
std::size_t trusted_from(std::size_t at, std::span<const Span> user_spans) {
  const auto next = std::partition_point(user_spans.begin(), user_spans.end(),
                                         [&](Span span) { return span.end <= at; });
  if (next == user_spans.end()) return std::string_view::npos;
  return next->begin > at ? next->begin - at : 0;
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.spelling.empty(); });
  std::sort(tokens_.begin(), tokens_.end(),
            [](const AddedToken& a, const AddedToken& b) { return a.spelling < b.spelling; });
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.spelling[0]));
  }
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::next(
    std::string_view text, std::size_t from, std::span<const Span> user_spans) const {
  if (tokens_.empty()) return std::nullopt;
  for (std::size_t at = from; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const AddedToken* token = longest_prefix(text.substr(at), trusted_from(at, user_spans));
    if (!token) continue;
    const Span span = {at, at + token->spelling.size()};
    if (!token->single_word || stands_alone(text, span)) {
      return Match{with_white_space(*token, text, span, from), token->id};
    }
    at = span.end - 1;
  }
  return std::nullopt;
}

std::optional<Token> AddedTokenFinder::find(std::string_view spelling) const {
  const AddedToken* token = longest_prefix(spelling, spelling.size());
  if (token && token->spelling.size() == spelling.size()) return token->id;
  return std::nullopt;
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text,
                                                   std::size_t trusted) const {
  const AddedToken* longest = nullptr;
  auto begin = tokens_.begin();
  auto end = tokens_.end();
  for (std::size_t i = 0; i < text.size() && begin != end; ++i) {
    // Every token in the range is longer than i, and has the text's first i bytes.
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto byte_of = [i](const AddedToken& token) -> unsigned char {
      return token.spelling[i];
    };
    begin = std::partition_point(begin, end, [&](auto& token) { return byte_of(token) < byte; });
    end = std::partition_point(begin, end, [&](auto& token) { return byte_of(token) == byte; });
    for (; begin != end && begin->spelling.size() == i + 1; ++begin) {
      if (i < trusted || !begin->is_control()) longest = &*begin;
    }
  }
  return longest;
}

}  // namespace weir::text
