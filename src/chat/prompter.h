#pragma once

#include <memory>
#include <span>
#include <string>

#include "chat/tags.h"
#include "text/marked_text.h"
#include "text/tokenizer.h"
#include "weir/conversation.h"
#include "weir/request.h"

namespace weir::chat {

struct ChatTemplate {
  std::string source;     ///< Jinja. Empty if the model has no template.
  std::string bos_token;  ///< The spellings that the template may ask for. Either may be empty.
  std::string eos_token;
  /// Comes before every conversation's turns. A conversation's own system message replaces its.
  std::vector<Message> preface;
};

/// Turns conversations into prompts with a model's own template.
/// Copies share it, and every method may be called from any thread.
class Prompter {
 public:
  /// A missing or unreadable template is no error until a conversation is rendered.
  Prompter(text::Tokenizer tokenizer, const ChatTemplate& chat_template);

  /// The conversation, ready for the assistant's turn. Throws ErrorKind::invalid_argument if it
  /// cannot be rendered, and ErrorKind::bad_model if the template is missing or unreadable.
  Prompt render(Conversation conversation) const;

  /// The text that `render` encodes.
  text::MarkedText render_text(Conversation conversation) const {
    return fit_and_render(conversation);
  }

  CallForm call_form() const;

  /// How many of a prompt's first tokens the template writes before any conversation, such as its
  /// sentences on reasoning effort.
  int preamble(std::span<const Token> prompt) const;

 private:
  text::MarkedText fit_and_render(Conversation& conversation) const;

  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weir::chat
