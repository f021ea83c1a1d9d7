// An input is a tokenizer.json, a zero byte, and text. The text also goes through tokenizers that
// have every byte, and must come back: as it was, or normalised once and for all.
#include "text/tokenizer.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>

#include "weir/error.h"

namespace {

using weir::text::Tokenizer;

Tokenizer whole_tokenizer(const char* pre_tokenizer) {
  weir::text::Vocabulary vocabulary = weir::text::byte_vocabulary();
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"aa", "aaa", "ab", "<a>"});
  vocabulary.types.resize(vocabulary.tokens.size(), weir::text::TokenType::normal);
  vocabulary.types.back() = weir::text::TokenType::control;
  vocabulary.merges = {"a a", "a b", "aa a"};
  vocabulary.pre_tokenizer = pre_tokenizer;
  return Tokenizer(vocabulary);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input(data, size);
  const std::size_t cut = input.find('\0');
  const std::string_view text = input.substr(cut + 1);

  static const Tokenizer plain = whole_tokenizer("llama-bpe");
  static const Tokenizer normalising = whole_tokenizer("qwen35");
  if (plain.decode(plain.encode(text)) != text) std::abort();
  const auto tokens = normalising.encode(weir::text::MarkedText(std::string(text), true));
  if (std::any_of(tokens.begin(), tokens.end(),
                  [](auto id) { return normalising.is_control(id); })) {
    std::abort();
  }
  const std::string normalised = normalising.decode(tokens);
  if (normalising.decode(normalising.encode(normalised)) != normalised) std::abort();

  try {
    const Tokenizer tokenizer = Tokenizer::from_json(input.substr(0, cut));
    tokenizer.decode(tokenizer.encode_document(text));
  } catch (const weir::Error&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
