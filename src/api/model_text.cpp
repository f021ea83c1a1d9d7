#include "api/model_text.h"

#include <algorithm>

#include "base/error.h"

namespace weir::api {
namespace {

text::Tokenizer from_vocabulary(const checkpoint::StoredVocabulary& stored, bool is_qwen35,
                                const Observer& observer) {
  text::Vocabulary vocabulary{
      stored.tokens, {}, stored.merges, stored.pre_tokenizer, stored.add_bos, stored.add_eos};
  for (const std::int32_t type : stored.types) vocabulary.types.push_back(text::TokenType{type});
  if (is_qwen35 && vocabulary.pre_tokenizer == "qwen2") {
    notify(observer, "the GGUF names Qwen2's split pattern, which cuts words at their accents, so ",
           "Qwen3.5's is used");
    vocabulary.pre_tokenizer = "qwen35";
  }
  return text::Tokenizer(vocabulary);
}

text::Tokenizer read_tokenizer(const checkpoint::TextAssets& text, const checkpoint::Config& config,
                               const Observer& observer) {
  // A file of only a vocabulary has no layers, and so no family.
  const bool is_qwen35 = traits(config.family).qwen35_tokens && !config.layers.empty();
  if (text.vocabulary) return from_vocabulary(*text.vocabulary, is_qwen35, observer);
  text::Amendments amendments{.is_qwen35 = is_qwen35, .observer = observer};
  for (const checkpoint::ListedToken& token : text.listed_tokens) {
    if (token.id >= config.vocabulary) continue;
    amendments.added_tokens.push_back({token.id, token.content, token.special, token.normalized,
                                       token.single_word, token.lstrip, token.rstrip});
  }
  if (const auto lost = text.listed_tokens.size() - amendments.added_tokens.size(); lost > 0) {
    notify(observer, lost, " tokens of tokenizer_config.json are left out, as the weights have no ",
           "rows for them");
  }
  return text::Tokenizer::from_json(text.tokenizer_json, amendments);
}

template <class... Parts>
[[noreturn]] void refuse_tokenizer(const Parts&... parts) {
  fail(ErrorKind::bad_model, "the tokenizer ", parts..., "; take all the files from one model");
}

}  // namespace

text::Tokenizer make_tokenizer(const checkpoint::TextAssets& text, const checkpoint::Config& config,
                               const Observer& observer) {
  text::Tokenizer tokenizer = read_tokenizer(text, config, observer);
  if (tokenizer.size() > config.vocabulary) {
    refuse_tokenizer("has ", tokenizer.size(), " tokens, but the weights have only ",
                     config.vocabulary);
  }
  for (const auto& [spelling, expected] : text.expected_tokens) {
    if (const auto id = tokenizer.find(spelling); id && id != expected) {
      refuse_tokenizer("has ", quote(spelling), " as token ", *id, ", and config.json as ",
                       expected);
    }
  }
  const auto is_token = [&](Token token) { return tokenizer.contains(token); };
  if (!text.end_tokens.empty() && std::ranges::none_of(text.end_tokens, is_token)) {
    refuse_tokenizer("lacks token ", text.end_tokens[0], ", with which the model ends a reply");
  }
  const auto is_control = [&](Token token) { return tokenizer.is_control(token); };
  // Makers pad a vocabulary to a round number, which adds some hundreds.
  if (const int spare = config.vocabulary - tokenizer.size(); spare > 2048 && !text.is_stand_in) {
    notify(observer, "the tokenizer has ", tokenizer.size(), " tokens, and the weights ",
           config.vocabulary, ", so it may be another model's");
  } else if (spare > 0 && !text.end_tokens.empty() &&
             std::ranges::none_of(text.end_tokens, is_control)) {
    notify(observer, "the model ends a reply with token ", text.end_tokens[0],
           ", which its tokenizer has as the plain text ",
           quote(tokenizer.bytes(text.end_tokens[0])), ", so that may be another model's");
  }
  return tokenizer;
}

/// Qwen's files each name only one of its two end tokens, so both are looked up by spelling.
std::vector<Token> find_end_tokens(const checkpoint::TextAssets& text,
                                   const text::Tokenizer& tokenizer, checkpoint::Family family) {
  std::vector<Token> tokens = text.end_tokens;
  std::vector<std::string_view> spellings = {text.eos_token};
  if (traits(family).chatml_ends)
    spellings.insert(spellings.end(), {"<|im_end|>", "<|endoftext|>"});
  for (const std::string_view spelling : spellings) {
    if (const auto token = tokenizer.find(spelling)) tokens.push_back(*token);
  }
  std::erase_if(tokens, [&](Token token) { return !tokenizer.contains(token); });
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

}  // namespace weir::api
