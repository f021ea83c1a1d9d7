#include "text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <span>
#include <string>

#include "base/error.h"
#include "base/utf8.h"
#include "text/unicode_versions.h"

namespace weir::text {
namespace {

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// A copy of the text with the stand-ins in place, or nothing if it needs none.
std::string with_stand_ins(std::string_view text) {
  std::string copy;
  for (std::size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    if (const char32_t code = stand_in_for_splitting(character.code); code != character.code) {
      if (copy.empty()) copy = text;
      std::string bytes;
      append_character(bytes, code);
      bytes.copy(&copy[at], bytes.size());
    }
    at += character.size;
  }
  return copy;
}

/// What PCRE2 needs for matching on one thread.
class Matcher {
 public:
  explicit Matcher(std::size_t text_size) {
    if (!data_ || !context_) throw std::bad_alloc();
    // A sound pattern backtracks over a long run a few times. Only an unsound one meets this.
    const std::uint64_t limit = 1'000'000 + std::uint64_t{16} * text_size;
    pcre2_set_match_limit(context_.get(), std::min<std::uint64_t>(limit, UINT32_MAX));
  }

  template <class Visit>
  void split(std::span<const std::shared_ptr<const pcre2_code>> stages, std::string_view text,
             const Visit& visit) {
    if (stages.empty()) return visit(text);
    std::size_t done = 0;
    const auto cut = [&](std::size_t at) {
      if (at <= done) return;
      split(stages.subspan(1), text.substr(done, at - done), visit);
      done = at;
    };
    while (done < text.size()) {
      const int result =
          pcre2_match(stages[0].get(), units(text), text.size(), done,
                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, data_.get(), context_.get());
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) {
        fail(ErrorKind::bad_model, "the tokenizer's split pattern failed: ", describe(result));
      }
      const PCRE2_SIZE* match = pcre2_get_ovector_pointer(data_.get());
      const std::size_t end = match[1];  // The next stage overwrites the match.
      if (end <= done) break;
      cut(match[0]);
      cut(end);
    }
    cut(text.size());
  }

 private:
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

void Splitter::add_pattern(std::string_view regex) {
  // Patterns are written for Oniguruma, whose ^ and $ match at every line, and where && in a
  // class is an intersection. PCRE2 would take that for two ampersands.
  if (regex.find("&&") != regex.npos) {
    fail(ErrorKind::bad_model, "the tokenizer's split pattern uses '&&', which is not supported");
  }
  add(regex, PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
}

void Splitter::add_literal(std::string_view text) { add(text, PCRE2_LITERAL); }

void Splitter::add(std::string_view pattern, unsigned options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | options, &error, &offset, nullptr);
  if (!code) {
    fail(ErrorKind::bad_model, "the tokenizer's split pattern ", quote(pattern),
         " is not supported: ", describe(error));
  }
  stages_.emplace_back(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where it cannot, matching is interpreted.
}

void Splitter::split(std::string_view text,
                     const std::function<void(std::string_view)>& visit) const {
  const std::string copy = is_ascii(text) ? std::string() : with_stand_ins(text);
  const std::string_view subject = copy.empty() ? text : copy;
  Matcher(text.size()).split(stages_, subject, [&](std::string_view piece) {
    visit(text.substr(piece.data() - subject.data(), piece.size()));
  });
}

}  // namespace weir::text
