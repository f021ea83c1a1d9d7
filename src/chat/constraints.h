#pragma once

#include <memory>
#include <vector>

#include "chat/tags.h"
#include "engine/job.h"
#include "text/tokenizer.h"
#include "weir/request.h"

namespace weir::chat {

struct AnswerGrammar;

/// Enforces a request's response format, tool settings and thinking budget on one model, and
/// closes reasoning that would leave no answer.
/// Copies share their tables, and every method may be called from any thread.
class Constraints {
 public:
  Constraints(text::Tokenizer tokenizer, CallForm form, std::vector<Token> end_tokens);

  /// What the guides of all of a request's replies share, or null if it needs no guide. Throws
  /// ErrorKind::invalid_argument if the request asks for what cannot be enforced.
  std::shared_ptr<const AnswerGrammar> compile(const Request& request) const;

  /// The guide for one reply of up to `max_tokens`. `grammar` is what `compile` gave for `request`.
  std::unique_ptr<engine::Guide> guide(const Request& request,
                                       const std::shared_ptr<const AnswerGrammar>& grammar,
                                       int max_tokens) const;

  struct Parts;

 private:
  std::shared_ptr<Parts> parts_;
};

}  // namespace weir::chat
