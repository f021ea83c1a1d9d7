#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/job.h"
#include "text/tokenizer.h"
#include "weir/request.h"

namespace weir::chat {

struct AnswerGrammar;

/// Enforces a request's response format, tool settings and thinking budget on one model.
/// Copies share their tables, and every method may be called from any thread.
class Constraints {
 public:
  /// The template's source shows in which form the model writes calls.
  Constraints(text::Tokenizer tokenizer, std::string_view chat_template,
              std::vector<Token> end_tokens);

  /// What the guides of all of a request's replies share, or null if it needs no guide. Throws
  /// ErrorKind::invalid_argument if the request asks for what cannot be enforced.
  std::shared_ptr<const AnswerGrammar> compile(const Request& request) const;

  /// The guide for one reply of up to `max_tokens`. `grammar` is what `compile` gave for `request`.
  std::unique_ptr<engine::Guide> guide(const Request& request, const AnswerGrammar& grammar,
                                       int max_tokens) const;

  struct Parts;

 private:
  std::shared_ptr<Parts> parts_;
};

}  // namespace weir::chat
