#include "chat/prompter.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "chat/fitting.h"
#include "chat/images.h"
#include "chat/tags.h"
#include "chat/template_traits.h"
#include "chat/template_variables.h"
#include "jinja/template.h"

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

/// The control token that opens the assistant's turn, and so presumably every turn.
std::optional<Token> find_turn_token(const jinja::Template& chat_template, jinja::Dict constants,
                                     const text::Tokenizer& tokenizer) {
  const auto tokens = [&](bool open_turn) {
    constants.set("add_generation_prompt", open_turn);
    const auto variables = template_variables({{{"user", "U"}}}, {}, constants);
    return tokenizer.encode(chat_template.render(variables, {.steps = 100'000}));
  };
  try {
    const std::vector<Token> open = tokens(true);
    const auto added = std::ranges::mismatch(open, tokens(false)).in1;
    if (added != open.end() && tokenizer.is_control(*added)) return *added;
  } catch (const Error&) {
    // If a real conversation fails too, that is the time to say so.
  }
  return std::nullopt;
}

/// Takes the assistant's last message out, and returns its text. It begins the answer, so there
/// is no reasoning to come.
std::string take_prefill(Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  if (messages.size() < 2 || messages.back().role != "assistant" ||
      !messages.back().tool_calls.empty() || !messages.back().reasoning.empty()) {
    fail_field({"messages"}, " cannot be continued: end with an assistant's ",
               "message that follows another, and has no reasoning or tool calls");
  }
  std::string text = std::move(messages.back().content);
  messages.pop_back();
  if (!conversation.think && conversation.reasoning_effort.empty()) conversation.think = false;
  return text;
}

/// At each effort, what conversations with and without a system message both begin with.
std::set<std::vector<Token>> find_preambles(const jinja::Template& chat_template,
                                            const jinja::Dict& constants,
                                            const text::Tokenizer& tokenizer) {
  std::set<std::vector<Token>> preambles;
  for (const std::string_view effort : effort_levels) {
    const auto tokens = [&](std::vector<Message> messages) {
      const auto variables = template_variables(
          {.messages = std::move(messages), .reasoning_effort = std::string(effort)}, {},
          constants);
      return tokenizer.encode(chat_template.render(variables, {.steps = 100'000}));
    };
    try {
      const std::vector<Token> bare = tokens({{"user", "U"}});
      const std::vector<Token> instructed = tokens({{"system", "S"}, {"user", "U"}});
      preambles.emplace(bare.begin(), std::ranges::mismatch(bare, instructed).in1);
    } catch (const Error&) {
      // The template refuses this effort, or a system message.
    }
  }
  return preambles;
}

}  // namespace

struct Prompter::Parts {
  text::Tokenizer tokenizer;
  std::vector<Message> preface;
  std::optional<jinja::Template> chat_template;
  std::string why_none = "this model has no chat template";
  jinja::Dict constants = {{"add_generation_prompt", true}, {"documents", jinja::Value::none()}};
  TemplateTraits traits;
  std::optional<Token> turn_token;
  std::set<std::vector<Token>> preambles;
};

Prompter::Prompter(text::Tokenizer tokenizer, const ChatTemplate& chat_template) {
  const auto& [source, bos_token, eos_token, preface] = chat_template;
  Parts parts{std::move(tokenizer), preface};
  if (!bos_token.empty()) parts.constants.set("bos_token", bos_token);
  if (!eos_token.empty()) parts.constants.set("eos_token", eos_token);
  try {
    if (!source.empty()) {
      parts.traits = probe_template(parts.chat_template.emplace(source), source, parts.constants);
      parts.turn_token = find_turn_token(*parts.chat_template, parts.constants, parts.tokenizer);
      parts.preambles = find_preambles(*parts.chat_template, parts.constants, parts.tokenizer);
    }
  } catch (const Error& error) {
    parts.why_none = concat("this model's chat template cannot be read (", error.what(), ')');
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

text::MarkedText Prompter::fit_and_render(Conversation& conversation) const {
  const auto& chat_template = parts_->chat_template;
  if (!chat_template) {
    fail(ErrorKind::bad_model, parts_->why_none, "; --raw continues plain text without one");
  }
  check(conversation);
  const std::string prefill = conversation.continue_final_message ? take_prefill(conversation) : "";
  add_preface(parts_->preface, conversation.messages);
  fit(conversation, parts_->traits);
  text::MarkedText text =
      chat_template->render(template_variables(conversation, parts_->traits, parts_->constants));
  if (!conversation.continue_final_message) return text;
  if (trim(text.bytes()).ends_with(think_open)) {
    fail_field({"messages"}, " cannot be continued while the model reasons ",
               "first; turn thinking off, or end with the user's message");
  }
  text.append(prefill, true);
  return text;
}

CallForm Prompter::call_form() const { return parts_->traits.calls; }

Prompt Prompter::render(Conversation conversation) const {
  Prompt prompt{.tools = conversation.tools};
  prompt.tokens = parts_->tokenizer.encode(fit_and_render(conversation));
  place_images(conversation, parts_->tokenizer, prompt);
  prompt.opening = conversation.continue_final_message
                       ? Prompt::Opening::answer
                       : opening_after(prompt.tokens, parts_->tokenizer);
  if (call_form() == CallForm::bare) prompt.calls = Prompt::Calls::bare;
  if (parts_->traits.says_off) prompt.calls = Prompt::Calls::strict;
  for (int i = 0; i < std::ssize(prompt.tokens); ++i) {
    if (prompt.tokens[i] == parts_->turn_token) prompt.turns.push_back(i);
  }
  return prompt;
}

int Prompter::preamble(std::span<const Token> prompt) const {
  std::size_t longest = 0;
  for (const std::vector<Token>& tokens : parts_->preambles) {
    if (std::ranges::mismatch(tokens, prompt).in1 == tokens.end()) longest = tokens.size();
  }
  return static_cast<int>(longest);  // The set has a prefix before what extends it.
}

}  // namespace weir::chat
