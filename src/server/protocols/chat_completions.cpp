// OpenAI's Chat Completions.

#include <set>

#include "server/protocols/choice_writer.h"
#include "server/protocols/content.h"
#include "server/protocols/reading.h"
#include "server/protocols/toolbox.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

Message read_message(const Cursor& item, ContentReader& reader) {
  Message message;
  message.role = item["role"].one_of({"system", "developer", "user", "assistant", "tool"});
  if (message.role == "user") item["content"].required();
  reader.add(item["content"].or_else(item["refusal"]), "", message);
  message.reasoning = item["reasoning_content"].or_else(item["reasoning"]).text_or("");
  message.tool_call_id = item["tool_call_id"].text_or("");
  if (item["function_call"]) unsupported(item["function_call"], "use tool_calls");
  if (item["audio"]) unsupported(item["audio"], "this server reads only text and images");
  for (const Cursor& call : item["tool_calls"].items()) {
    const Cursor function = call["function"];
    message.tool_calls.push_back(
        {call["id"].text_or(""), function["name"].text(), read_arguments(function["arguments"])});
  }
  return message;
}

void read_tool_choice(const Cursor& choice, Toolbox& tools) {
  if (choice.is_string()) {
    tools.choose_mode(choice, choice.one_of({"auto", "none", "required"}));
  } else if (choice["type"].one_of({"function", "allowed_tools"}) == "function") {
    tools.choose_tool(choice, choice["function"]["name"].text());
  } else {
    const Cursor allowed = choice["allowed_tools"];
    std::vector<std::string> names;
    for (const Cursor& tool : allowed["tools"].items())
      names.push_back(tool["function"]["name"].text());
    tools.restrict_to(choice, names);
    tools.choose_mode(choice, allowed["mode"].one_of({"auto", "required"}));
  }
}

Toolbox read_tools(const Cursor& body) {
  Toolbox tools;
  for (const Cursor& tool : body["tools"].items()) {
    if (tool["type"]) tool["type"].one_of({"function"});
    const Cursor function = tool["function"];
    if (function["parameters"]) function["parameters"].object();
    const std::string& name = function["name"].text();
    // The definition reaches the prompt as it is written, so a null must not. One in a schema
    // stays.
    tools.add(tool, name, tool.value().without_nulls(2), function["strict"].boolean_or(false));
  }
  if (const Cursor choice = body["tool_choice"]) read_tool_choice(choice, tools);
  return tools;
}

void refuse_the_unsupported(const Cursor& body) {
  if (!body["functions"].items().empty()) unsupported(body["functions"], "use tools");
  if (body["function_call"]) unsupported(body["function_call"], "use tool_choice");
  for (const Cursor& modality : body["modalities"].items()) modality.one_of({"text"});
  if (body["audio"]) unsupported(body["audio"], "this server writes only text");
  if (body["web_search_options"]) unsupported(body["web_search_options"], "give a function tool");
  if (body["echo"].boolean_or(false)) unsupported(body["echo"], "use /v1/completions");
}

Json call_json(const std::string& name, const std::string& arguments) {
  return Json::object({{"id", "call_" + random_id()},
                       {"type", "function"},
                       {"function", Json::object({{"name", name}, {"arguments", arguments}})}});
}

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(const Cursor& body, const Context& context, const Task& task)
      : ChoiceWriter(body, context, task.n,
                     {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        scored_(task.request.logprobs.has_value()) {}

  void delta(int choice, const Delta& delta) override {
    Json members = Json::object();
    if (!delta.reasoning.empty()) members.add("reasoning_content", delta.reasoning);
    if (!delta.text.empty()) members.add("content", delta.text);
    if (!delta.tool_calls.empty()) members.add("tool_calls", pieces_json(delta.tool_calls));
    announce(choice);
    if (members.items().empty() && delta.logprobs.empty()) return;
    send_chunk(choice, Json::object({{"delta", members}, {"logprobs", scores(delta.logprobs)}}));
  }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {400, "context_length_exceeded",
            concat("This model's maximum context length is ", max,
                   " tokens. However, your messages resulted in ", prompt_tokens,
                   " tokens. Please reduce the length of the messages."),
            "messages"};
  }

 private:
  Json whole_choice(int, const Reply& reply) override {
    const bool only_calls = reply.text.empty() && !reply.tool_calls.empty();
    Json message =
        Json::object({{"role", "assistant"}, {"content", only_calls ? Json() : Json(reply.text)}});
    if (!reply.reasoning.empty()) message.add("reasoning_content", reply.reasoning);
    Json calls = Json::array();
    for (const ToolCall& call : reply.tool_calls) calls.push(call_json(call.name, call.arguments));
    if (!reply.tool_calls.empty()) message.add("tool_calls", std::move(calls));
    Json members = Json::object({{"message", message}});
    members.add("logprobs", scores(reply.logprobs));
    return members;
  }

  Json last_chunk(int choice) override {
    announce(choice);
    return Json::object({{"delta", Json::object()}, {"logprobs", nullptr}});
  }

  /// With the first token and no sooner, since benchmarks time the first chunk.
  void announce(int choice) {
    if (!announced_.insert(choice).second) return;
    const Json role = Json::object({{"role", "assistant"}, {"content", ""}});
    send_chunk(choice, Json::object({{"delta", role}, {"logprobs", nullptr}}));
  }

  static Json pieces_json(const std::vector<ToolCallDelta>& pieces) {
    Json calls = Json::array();
    for (const ToolCallDelta& piece : pieces) {
      Json call = piece.name.empty()
                      ? Json::object({{"function", Json::object({{"arguments", piece.arguments}})}})
                      : call_json(piece.name, piece.arguments);
      call.add("index", piece.index);
      calls.push(std::move(call));
    }
    return calls;
  }

  Json scores(std::span<const ScoredToken> tokens) const {
    if (!scored_) return {};
    Json members = Json::object();
    members.add("content", logprobs_json(tokens, model()));
    return members;
  }

  bool scored_;
  std::set<int> announced_;
};

}  // namespace

Prompt read_chat_prompt(const Cursor& body, const Context& context, Request& request) {
  Conversation conversation;
  ContentReader reader(context);
  for (const Cursor& item : body["messages"].required().items()) {
    conversation.messages.push_back(read_message(item, reader));
  }
  request.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  read_tools(body).move_into(conversation, request);

  const Cursor reasoning = body["reasoning"];
  conversation.reasoning_effort =
      read_effort(body["reasoning_effort"].or_else(reasoning["effort"]));
  conversation.think = reasoning["enabled"].optional_boolean();
  request.thinking_budget = reasoning["max_tokens"].optional_int(0);
  read_thinking(body["thinking"], conversation, request);
  read_thinking_budget(body, request);
  return render(std::move(conversation), request, body, context);
}

Task translate_chat_completion(const Cursor& body, const Context& context) {
  Task task = read_settings(body);
  refuse_the_unsupported(body);
  allow(body, {"prediction"});
  pass_over(body["verbosity"]);

  Request& request = task.request;
  request.max_tokens = body["max_completion_tokens"].or_else(body["max_tokens"]).optional_int(1);
  request.stop = read_stop(body["stop"]);
  const Cursor format = body["response_format"];
  request.response_format = read_format(format, format["json_schema"]);
  const int top = body["top_logprobs"].optional_int(0, ChoiceWriter::max_alternatives).value_or(0);
  if (body["logprobs"].boolean_or(false)) {
    request.logprobs = top;
  } else if (top > 0) {
    body["top_logprobs"].refuse("needs logprobs to be true");
  }
  task.n = body["n"].optional_int(1, ChoiceWriter::max_choices).value_or(1);
  task.writer = std::make_unique<ChatWriter>(body, context, task);
  task.prompts.push_back(read_chat_prompt(body, context, request));
  return task;
}

}  // namespace weir::server
