#pragma once

#include "text/tokenizer.h"

namespace weir::test {

enum : Token { im_start = 256, im_end, think_open, think_close, call_open, call_close, box_start };

/// A token for each byte, and Qwen's control tokens.
inline text::Tokenizer chat_tokenizer() {
  text::Vocabulary vocabulary = text::byte_vocabulary();
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<|im_start|>", "<|im_end|>", "<think>",
                                                     "</think>", "<tool_call>", "</tool_call>"});
  vocabulary.types.resize(think_open, text::TokenType::control);
  vocabulary.types.resize(box_start, text::TokenType::user_defined);
  vocabulary.tokens.emplace_back("<|box_start|>");
  vocabulary.types.push_back(text::TokenType::control);
  return text::Tokenizer(vocabulary);
}

}  // namespace weir::test
