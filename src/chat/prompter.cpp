#include "chat/prompter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "chat/tags.h"
#include "chat/template_traits.h"
#include "chat/template_variables.h"
#include "text/jinja/template.h"

namespace weir::chat {
namespace {

Prompt::Opening opening_after(const std::vector<Token>& tokens, const text::Tokenizer& tokenizer) {
  const auto think = find_think_tokens(tokenizer);
  if (!think) return Prompt::Opening::answer;
  const auto last = std::find_if(tokens.rbegin(), tokens.rend(), [&](Token token) {
    return !trim(tokenizer.bytes(token)).empty();
  });
  if (last != tokens.rend() && *last == think->open) return Prompt::Opening::reasoning;
  if (last != tokens.rend() && *last == think->close) return Prompt::Opening::answer;
  return Prompt::Opening::maybe_reasoning;
}

}  // namespace

struct Prompter::Parts {
  text::Tokenizer tokenizer;
  std::optional<text::jinja::Template> chat_template;
  std::string why_none = "this model has no chat template";
  text::jinja::Dict constants = {{"add_generation_prompt", true},
                                 {"documents", text::jinja::Value::none()}};
  TemplateTraits traits;
};

Prompter::Prompter(text::Tokenizer tokenizer, const ChatTemplate& chat_template) {
  const auto& [source, bos_token, eos_token] = chat_template;
  Parts parts{std::move(tokenizer)};
  if (!bos_token.empty()) parts.constants.set("bos_token", bos_token);
  if (!eos_token.empty()) parts.constants.set("eos_token", eos_token);
  try {
    if (!source.empty()) {
      parts.traits = probe_template(parts.chat_template.emplace(source), source, parts.constants);
    }
  } catch (const Error& error) {
    parts.why_none = concat("this model's chat template cannot be read (", error.what(), ')');
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

text::MarkedText Prompter::render_text(const Conversation& conversation) const {
  const auto& chat_template = parts_->chat_template;
  if (!chat_template) {
    fail(ErrorKind::bad_model, parts_->why_none, "; --raw continues plain text without one");
  }
  return chat_template->render(template_variables(conversation, parts_->traits, parts_->constants));
}

Prompt Prompter::render(const Conversation& conversation) const {
  Prompt prompt;
  prompt.tokens = parts_->tokenizer.encode(render_text(conversation));
  prompt.opening = opening_after(prompt.tokens, parts_->tokenizer);
  prompt.tools = conversation.tools;
  return prompt;
}

}  // namespace weir::chat
