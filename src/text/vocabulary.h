#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weir/token.h"

namespace weir::text {

/// The values are those of GGUF's `tokenizer.ggml.token_type`.
enum class TokenType : std::int32_t {
  normal = 1,
  unknown = 2,
  control = 3,       ///< An added token that `tokenizer.json` would flag as special.
  user_defined = 4,  ///< Any other added token.
  unused = 5,        ///< Padding: the id has no token.
};

/// A byte-level BPE tokenizer as a GGUF file describes one.
struct Vocabulary {
  /// By id. A normal token is spelt in GPT-2's byte alphabet, and an added one as plain text.
  std::vector<std::string> tokens;
  std::vector<TokenType> types;     ///< One for each token, or empty if all are normal.
  std::vector<std::string> merges;  ///< "LEFT RIGHT", by rank.
  /// "qwen35", "qwen2", "smollm", "llama-bpe" or "gpt-2". It also decides whether text is
  /// normalised, and whether a piece that is a token skips the merges.
  std::string pre_tokenizer;
  std::optional<Token> add_bos;  ///< The token that starts every document, if one does.
  std::optional<Token> add_eos;  ///< And the one that ends it.
};

/// Token i is byte i, for all 256 bytes, with no merges. Append added tokens as needed.
Vocabulary byte_vocabulary();

}  // namespace weir::text
