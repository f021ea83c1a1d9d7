// OpenAI's Chat Completions.

#include <map>
#include <set>

#include "server/protocols/choice_writer.h"
#include "server/protocols/content.h"
#include "server/protocols/reading.h"
#include "server/protocols/toolbox.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

ToolCall read_call(const Cursor& call) {
  const std::string id = call["id"].text_or("");
  if (const Cursor custom = call["custom"])
    return {id, custom["name"].text(), custom_arguments(custom["input"].text())};
  return {id, call["function"]["name"].text(), read_arguments(call["function"]["arguments"])};
}

Message read_message(const Cursor& item, ContentReader& reader) {
  reader.begin(item);
  Message message{
      item["role"].one_of({"system", "developer", "user", "assistant", "tool", "function"})};
  if (message.role == "function") message.role = "tool";
  if (message.role == "user") item["content"].required();
  if (message.role == "tool") {
    allow(item, {"name"});  // The call has it.
    message.tool_call_id = item["tool_call_id"].text_or("");
    if (const std::string_view outcome = read_outcome(item); !outcome.empty())
      message.content = concat(outcome, '\n');
  }
  reader.add(item["content"], message);
  if (message.role != "assistant") return message;

  reader.add(item["refusal"], message);
  if (item["audio"]) reader.leave_out(item["audio"], "audio", "", message);
  message.reasoning = either(item["reasoning_content"], item["reasoning"]).text_or("");
  for (const Cursor& call : item["tool_calls"].items())
    message.tool_calls.push_back(read_call(call));
  if (const Cursor call = item["function_call"]) {
    message.tool_calls.push_back({"", call["name"].text(), read_arguments(call["arguments"])});
  }
  return message;
}

/// Of a tool, or of a choice of one.
const std::string& name_in(const Cursor& tool) {
  return tool["function"].or_else(tool["custom"])["name"].text();
}

void read_tool_choice(const Cursor& choice, Toolbox& tools) {
  if (choice.is_string()) {
    tools.choose_mode(choice, choice.one_of({"auto", "none", "required", "any"}));
  } else if (choice["type"].one_of({"function", "custom", "allowed_tools"}) != "allowed_tools") {
    tools.choose_tool(choice, name_in(choice));
  } else {
    const Cursor allowed = choice["allowed_tools"];
    std::vector<std::string> names;
    for (const Cursor& tool : allowed["tools"].items()) names.push_back(name_in(tool));
    tools.restrict_to(choice, names);
    tools.choose_mode(choice, allowed["mode"].one_of({"auto", "required"}));
  }
}

Toolbox read_tools(const Cursor& body) {
  Toolbox tools;
  for (const Cursor& tool : body["tools"].items()) {
    const std::string type = tool["type"].text_or("function");
    if (type == "custom") {
      tools.add_custom(tool, name_in(tool), tool["custom"]["description"].text_or(""),
                       tool["custom"]["format"]);
    } else if (type == "function") {
      const Cursor function = tool["function"];
      if (function["parameters"]) function["parameters"].object();
      // The definition reaches the prompt as it is written, so a null must not. One in a schema
      // stays.
      tools.add(tool, name_in(tool), take_whole(tool).without_nulls(2),
                function["strict"].boolean_or(false));
    } else {
      tools.add_hosted(tool);
    }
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

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(const Cursor& body, const Context& context, const Task& task)
      : ChoiceWriter(body, context, task.n,
                     {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        scored_(task.request.logprobs.has_value()) {
    for (const Json& tool : body["tools"].value().items()) {
      if (tool["type"].text() == "custom") custom_tools_.insert(tool["custom"]["name"].text());
    }
  }

  void delta(int choice, const Delta& delta) override {
    Json members = Json::object();
    if (!delta.reasoning.empty()) members.add("reasoning_content", delta.reasoning);
    if (!delta.text.empty()) members.add("content", delta.text);
    if (Json calls = pieces_json(choice, delta.tool_calls); calls.truthy())
      members.add("tool_calls", std::move(calls));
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
    Json message = Json::object({{"role", "assistant"},
                                 {"content", only_calls ? Json() : Json(reply.text)},
                                 {"refusal", nullptr},
                                 {"annotations", Json::array()}});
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

  Json call_json(const std::string& name, const std::string& arguments) const {
    const bool is_custom = custom_tools_.contains(name);
    const char* type = is_custom ? "custom" : "function";
    const Json call = Json::object(
        {{"name", name},
         {is_custom ? "input" : "arguments", is_custom ? custom_input(arguments) : arguments}});
    return Json::object({{"id", "call_" + random_id()}, {"type", type}, {type, call}});
  }

  Json pieces_json(int choice, std::vector<ToolCallDelta> pieces) {
    Json calls = Json::array();
    for (ToolCallDelta& piece : pieces) {
      if (!piece.name.empty()) held_.erase(choice);
      if (custom_tools_.contains(piece.name)) held_[choice].name = piece.name;
      if (const auto held = held_.find(choice); held != held_.end()) {
        held->second.arguments += piece.arguments;
        if (!piece.complete) continue;
        piece = {piece.index, held->second.name, held->second.arguments};
      }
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
    add_nulls(members, {"refusal"});
    return members;
  }

  bool scored_;
  std::set<int> announced_;
  std::set<std::string> custom_tools_;
  std::map<int, ToolCall>
      held_;  ///< By choice. A custom tool's text is known only once its arguments are whole.
};

}  // namespace

void read_chat_tools(const Cursor& body, Conversation& conversation, Request& request) {
  request.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  read_tools(body).move_into(conversation, request);
}

Prompt read_chat_prompt(const Cursor& body, const Context& context, Request& request) {
  Conversation conversation;
  const std::vector<Cursor> items = body["messages"].required().items();
  ContentReader reader(context, "", items);
  for (const Cursor& item : items) {
    conversation.messages.push_back(read_message(item, reader));
  }
  read_chat_tools(body, conversation, request);

  const Cursor reasoning = body["reasoning"];
  conversation.reasoning_effort =
      read_effort(either(body["reasoning_effort"], reasoning["effort"]));
  conversation.think = reasoning["enabled"].optional_boolean();
  request.thinking_budget = read_limit(reasoning["max_tokens"], 0);
  read_thinking(body["thinking"], conversation, request);
  read_thinking_budget(body, request);
  return render(std::move(conversation), request, body, context);
}

Task translate_chat_completion(const Cursor& body, const Context& context) {
  Task task = read_settings(body, context);
  refuse_the_unsupported(body);
  allow(body, {"prediction"});
  pass_over(body["verbosity"]);

  Request& request = task.request;
  request.max_tokens = read_limit(
      either(body["max_completion_tokens"], either(body["max_tokens"], body["n_predict"])), 1);
  request.stop = read_stop(body["stop"]);
  const Cursor format = body["response_format"];
  request.response_format = read_format(body, format, format["json_schema"]);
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
