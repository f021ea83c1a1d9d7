#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/merges.h"
#include "text/splitter.h"
#include "text/token_table.h"
#include "text/tokenizer.h"

namespace weir::text {

/// A tokenizer as it was read, whatever the format.
struct TokenizerParts {
  TokenTable tokens;  ///< Those of the BPE model, not yet indexed.
  MergeList merges;
  std::vector<AddedToken> added_tokens;
  Splitter splitter;
  bool nfc = false;
  bool ignore_merges = false;  ///< A piece that is a token is taken whole.
  std::vector<Token> before_document;
  std::vector<Token> after_document;
};

/// Qwen3.5's keeps combining marks in their word, and Qwen2's and Qwen3's does not.
std::string qwen_pattern(bool is_qwen35);

TokenizerParts read_tokenizer_json(std::string_view json, const Amendments& amendments);
TokenizerParts read_vocabulary(const Vocabulary& vocabulary);

}  // namespace weir::text
