#include "chat/infill.h"

#include <algorithm>

#include "base/format.h"

namespace weir::chat {
namespace {

/// In Qwen's spelling, or in StarCoder's.
std::optional<Token> find_mark(const text::Tokenizer& tokenizer, std::string_view name) {
  for (const std::string& spelling : {concat("<|", name, "|>"), concat('<', name, '>')}) {
    const std::optional<Token> token = tokenizer.find(spelling);
    if (token && tokenizer.is_control(*token)) return token;
  }
  return std::nullopt;
}

/// Where the next prompt may part from this one: as the user types, near the cursor, and as the
/// cursor moves up, at the start of some line before it. The prefix is tokens [begin, cursor).
std::vector<int> places_before_cursor(std::span<const Token> tokens, int begin, int cursor,
                                      const text::Tokenizer& tokenizer) {
  constexpr int unsettled = 4;  // Another letter may change how the last word is cut.
  std::vector<int> places;
  int at = std::max(cursor - unsettled, begin);
  places.push_back(at);
  for (const int distance : {32, 256}) {
    at = std::max(std::min(at, cursor - distance), begin);
    while (at > begin && !tokenizer.bytes(tokens[at - 1]).ends_with('\n')) --at;
    places.push_back(at);
  }
  places.push_back(begin);
  std::ranges::reverse(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

}  // namespace

bool can_infill(const text::Tokenizer& tokenizer) {
  return find_mark(tokenizer, "fim_prefix") && find_mark(tokenizer, "fim_suffix") &&
         find_mark(tokenizer, "fim_middle");
}

Prompt infill_prompt(const Infill& gap, const text::Tokenizer& tokenizer) {
  Prompt prompt{.tokens = tokenizer.encode_document("")};
  std::vector<Token>& tokens = prompt.tokens;
  const auto add_text = [&](std::string words) {
    std::ranges::copy(tokenizer.encode(text::MarkedText(std::move(words), true)),
                      std::back_inserter(tokens));
  };
  const auto add_mark = [&](std::string_view name) {
    const std::optional<Token> mark = find_mark(tokenizer, name);
    if (mark) tokens.push_back(*mark);
    return mark.has_value();
  };

  if (gap.project) {  // The two names are llama.cpp's, so that an editor gets the same prompt.
    if (add_mark("repo_name")) add_text("myproject\n");
    for (const auto& [name, words] : *gap.project) {
      add_text(add_mark("file_sep") ? name + '\n' : "\n\n--- snippet ---\n\n");
      add_text(words);
    }
    if (add_mark("file_sep")) add_text("filename\n");
  }
  add_mark("fim_prefix");
  const int begin = static_cast<int>(tokens.size());
  add_text(gap.prefix);
  prompt.turns = places_before_cursor(tokens, begin, static_cast<int>(tokens.size()), tokenizer);
  add_mark("fim_suffix");
  add_text(gap.suffix);
  add_mark("fim_middle");

  for (const char* name :
       {"fim_prefix", "fim_suffix", "fim_middle", "fim_pad", "repo_name", "file_sep"}) {
    if (const auto mark = find_mark(tokenizer, name)) prompt.end_tokens.push_back(*mark);
  }
  return prompt;
}

}  // namespace weir::chat
