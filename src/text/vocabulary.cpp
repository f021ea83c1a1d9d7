#include "text/vocabulary.h"

#include "base/error.h"
#include "text/tokenizer_parts.h"

namespace weir::text {
namespace {

/// The GPT-4 family of patterns, spelt as in `tokenizer.json`. They differ in whether marks belong
/// to a word and in how digits group.
std::string gpt4_pattern(bool joins_marks, std::string_view digits) {
  const std::string word = joins_marks ? R"(\p{L}\p{M})" : R"(\p{L})";
  return concat(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?)",
                joins_marks ? concat('[', word, ']') : word, "+|", digits, R"(| ?[^\s)", word,
                R"(\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
}

/// GGUF keeps only a name for what `tokenizer.json` spells out.
void apply_pre_tokenizer(std::string_view name, TokenizerParts& parts) {
  if (name == "qwen35" || name == "qwen2" || name == "deepseek-r1-qwen") {
    parts.splitter.add_pattern(qwen_pattern(name == "qwen35"));
    parts.nfc = true;
  } else if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") {
    parts.splitter.add_pattern(gpt4_pattern(false, R"(\p{N}{1,3})"));
    parts.ignore_merges = true;
  } else if (name == "smollm" || name == "gpt-2") {
    if (name == "smollm") parts.splitter.add_pattern(R"(\p{N})");
    parts.splitter.add_pattern(Splitter::gpt2_pattern);
  } else {
    fail(ErrorKind::bad_model, "the pre-tokenizer ", quote(name),
         " is not supported; Weir has qwen35, qwen2, llama-bpe, smollm and gpt-2");
  }
}

}  // namespace

std::string qwen_pattern(bool is_qwen35) { return gpt4_pattern(is_qwen35, R"(\p{N})"); }

Vocabulary byte_vocabulary() {
  Vocabulary vocabulary{.pre_tokenizer = "gpt-2"};
  for (int byte = 0; byte < 256; ++byte) vocabulary.tokens.push_back(spell(byte));
  vocabulary.types.assign(256, TokenType::normal);
  return vocabulary;
}

TokenizerParts read_vocabulary(const Vocabulary& vocabulary) {
  const auto& [tokens, types, merges, pre_tokenizer, add_bos, add_eos] = vocabulary;
  if (!types.empty() && types.size() != tokens.size()) {
    fail(ErrorKind::bad_model, "the tokenizer has ", tokens.size(), " tokens but ", types.size(),
         " token types");
  }
  TokenizerParts parts;
  apply_pre_tokenizer(pre_tokenizer, parts);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const auto id = static_cast<Token>(i);
    const TokenType type = types.empty() ? TokenType::normal : types[i];
    if (type == TokenType::unused) continue;
    if (type == TokenType::normal) {
      parts.tokens.add_spelt(id, tokens[i]);
    } else if (type >= TokenType::unknown && type <= TokenType::user_defined) {
      parts.added_tokens.push_back({id, tokens[i], type != TokenType::user_defined});
    } else {
      fail(ErrorKind::bad_model, "token ", id, " has the type ", static_cast<int>(type),
           ", which byte-level BPE does not use");
    }
  }
  for (const std::string& merge : merges) parts.merges.add(merge);
  if (add_bos) parts.before_document = {*add_bos};
  if (add_eos) parts.after_document = {*add_eos};
  return parts;
}

}  // namespace weir::text
