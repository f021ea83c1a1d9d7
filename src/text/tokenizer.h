#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/marked_text.h"
#include "text/vocabulary.h"
#include "weir/observer.h"
#include "weir/token.h"

namespace weir::text {

/// What a model's other files know better than its tokenizer.json.
struct Amendments {
  /// Some versions of transformers saved Qwen3.5's tokenizer with Qwen2's split pattern.
  bool is_qwen35 = false;
  std::vector<AddedToken> added_tokens;
  Observer observer;  ///< Hears of what is changed, and of what does not agree.
};

/// Byte-level BPE, with the ids of the `tokenizers` library, in near-linear time on any input.
/// A byte that is not part of a UTF-8 character is encoded as that byte's own token.
/// Copies share their tables, and every method may be called from any thread.
class Tokenizer {
 public:
  /// Both throw ErrorKind::bad_model, naming what is damaged or unsupported.
  static Tokenizer from_json(std::string_view tokenizer_json, const Amendments& amendments = {});
  explicit Tokenizer(const Vocabulary& vocabulary);

  /// A control token's spelling becomes that token. Nothing is put before or after the text.
  std::vector<Token> encode(std::string_view text) const;

  /// The same, but a control token's spelling stays text if any of its bytes came from a user.
  std::vector<Token> encode(const MarkedText& text) const;

  /// `encode` between the tokens that frame a document, such as Llama 3's BOS. This is what the
  /// `tokenizers` library gives by default.
  std::vector<Token> encode_document(std::string_view text) const;

  /// The tokens' bytes, joined. They may end inside a UTF-8 character.
  std::string decode(std::span<const Token> tokens) const;

  /// Every id is below this. A model's head may have more rows.
  int size() const;

  /// Whether the id has a token. Any id may be asked about, here and below.
  bool contains(Token token) const;

  /// Empty if the id has no token. An added token's bytes are its spelling.
  std::string_view bytes(Token token) const;

  /// The one token that has these bytes. An added token is preferred.
  std::optional<Token> find(std::string_view bytes) const;

  /// Whether the token is structure rather than text: one flagged as special, or an added token in
  /// angle brackets, such as <think>.
  bool is_control(Token token) const;

  /// Whether it is a control token that is flagged as special, and so is not shown in a reply.
  bool is_special(Token token) const;

  struct Tables;

 private:
  explicit Tokenizer(std::shared_ptr<const Tables> tables) : tables_(std::move(tables)) {}

  std::shared_ptr<const Tables> tables_;
};

}  // namespace weir::text
