#include "server/protocols/reading.h"

#include "base/efforts.h"

namespace weir::server {
namespace {

/// Claude Code puts a line first that changes with each request, so no prompt would share a prefix.
void drop_billing_line(std::vector<Message>& messages) {
  if (messages.empty() || messages.front().role != "system") return;
  std::string& text = messages.front().content;
  if (!text.starts_with(billing_line)) return;
  text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
  if (text.empty()) messages.erase(messages.begin());
}

/// A grammar starts at the reply's first token, so it would not hold the whole answer to its form.
void refuse_grammar_after_prefill(const Request& request, const Cursor& messages) {
  const ToolChoice::Kind choice = request.tool_choice.kind;
  if (request.response_format.kind != ResponseFormat::Kind::text ||
      choice == ToolChoice::Kind::required || choice == ToolChoice::Kind::named) {
    messages.fail({"unsupported",
                   "cannot be continued in a format or with a forced call; leave that out, or end "
                   "with the user's message"});
  }
}

void add_defaults(const Context& context, const Rendering& rendering, Conversation& conversation) {
  const Defaults& defaults = context.defaults;
  std::vector<Message>& messages = conversation.messages;
  if (!defaults.system.empty() && !messages.empty() && messages[0].role != "system" &&
      messages[0].role != "developer") {
    messages.insert(messages.begin(), {"system", defaults.system});
  }
  if (conversation.continue_final_message || conversation.think == false ||
      !conversation.reasoning_effort.empty())
    return;
  if (!conversation.think) conversation.think = defaults.think;
  if (conversation.think != false) conversation.reasoning_effort = defaults.reasoning_effort;
  if (!conversation.think && defaults.reasoning_effort.empty() && rendering.thinks &&
      context.model.info().thinks) {
    conversation.think = true;
  }
}

}  // namespace

bool ends_with_prefill(const Conversation& conversation) {
  if (conversation.messages.empty()) return false;
  const Message& last = conversation.messages.back();
  return last.role == "assistant" && last.reasoning.empty() && last.tool_calls.empty();
}

void allow(const Cursor& body, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) body[key];
}

std::vector<Token> read_tokens(const Cursor& array, const Model& model) {
  std::vector<Token> tokens;
  for (const Cursor& item : array.required().items()) {
    tokens.push_back(static_cast<Token>(item.integer(0, model.info().vocabulary - 1)));
  }
  return tokens;
}

std::vector<Cursor> texts_or_tokens(const Cursor& field) {
  if (field.required().is_string()) return {field};
  if (!field.is_array()) field.refuse("must be a string, token ids, or an array of either");
  const std::vector<Json>& items = field.value().items();
  if (items.empty() || items.front().is_number()) return {field};
  return field.items();
}

Prompt read_infill(const Cursor& suffix, const Infill& gap, const Context& context) try {
  return context.model.infill(gap);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::bad_model) throw;
  unsupported(suffix, error.what());
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

std::string read_arguments(const Cursor& arguments) {
  return arguments.is_object() ? arguments.value().dump() : arguments.text_or("{}");
}

std::string read_effort(const Cursor& effort) {
  if (!effort) return {};
  if (effort.text() == "ultra") return "max";
  if (effort.text() == "off") return "none";
  return effort.one_of(effort_levels);
}

void read_thinking(const Cursor& thinking, Conversation& conversation, Request& request) {
  if (!thinking) return;
  conversation.think =
      thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"}) != "disabled";
  if (const Cursor budget = thinking["budget_tokens"])
    request.thinking_budget = read_limit(budget, 0);
}

void read_thinking_budget(const Cursor& body, Request& request) {
  if (const Cursor budget =
          either(body["thinking_token_budget"],
                 either(body["thinking_budget"], body["thinking_budget_tokens"]))) {
    request.thinking_budget = read_limit(budget, 0);
  }
}

Prompt render(Conversation conversation, const Request& request, const Cursor& body,
              const Context& context, Rendering rendering) {
  const Cursor given = body["chat_template_kwargs"];
  Json arguments = given ? given.object().without_nulls() : Json::object();
  take_whole(given);
  if (rendering.keep_reasoning && !given["preserve_thinking"]) {
    arguments.add("preserve_thinking", true);
  }
  if (const Cursor think = either(body["enable_thinking"], given["enable_thinking"]))
    conversation.think = think.boolean();
  const Cursor continues = either(body["continue_final_message"], given["continue_final_message"]);
  const Cursor opens_turn = body["add_generation_prompt"];
  if (continues.boolean_or(rendering.continues && conversation.think != true)) {
    refuse_grammar_after_prefill(request, body[rendering.messages_key]);
    conversation.continue_final_message = true;
  } else if (!opens_turn.boolean_or(true)) {
    unsupported(opens_turn, "leave it out, or give continue_final_message too");
  }
  if (!arguments.items().empty()) conversation.template_arguments = arguments.dump();
  if (request.response_format.kind == ResponseFormat::Kind::json_schema)
    conversation.answer_schema = request.response_format.schema;
  if (!context.options.keep_billing_line) drop_billing_line(conversation.messages);
  add_defaults(context, rendering, conversation);
  conversation.departures = context.options.departures;
  return context.model.prompt(conversation);
}

}  // namespace weir::server
