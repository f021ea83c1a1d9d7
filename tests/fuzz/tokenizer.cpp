// An input is a tokenizer.json or a GGUF file's vocabulary, a zero byte, and text. The text also
// goes through tokenizers that have every byte, and must come back: as it was, or normalised once
// and for all.
#include "text/tokenizer.h"

#include "fuzz/fuzz.h"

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

/// The pre-tokenizer's name, and then a line for each token and merge. A token has the digit of its
/// type before it, and a merge has any other byte.
Tokenizer from_lines(std::string_view lines) {
  weir::text::Vocabulary vocabulary{.pre_tokenizer = std::string(weir::fuzz::take(lines, '\n'))};
  for (std::string_view line; !(line = weir::fuzz::take(lines, '\n')).empty();) {
    if (line[0] < '0' || line[0] > '6') {
      vocabulary.merges.emplace_back(line.substr(1));
    } else {
      vocabulary.tokens.emplace_back(line.substr(1));
      vocabulary.types.push_back(weir::text::TokenType{line[0] - '0'});
    }
  }
  if (!vocabulary.tokens.empty()) vocabulary.add_bos = 0;
  return Tokenizer(vocabulary);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view text(data, size);
  const std::string_view file = weir::fuzz::take(text);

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
    const Tokenizer tokenizer =
        file.starts_with('{') ? Tokenizer::from_json(file) : from_lines(file);
    tokenizer.decode(tokenizer.encode_document(text));
    weir::fuzz::accept();
  } catch (const weir::Error&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
