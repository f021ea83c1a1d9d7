#include "server/protocols/choice_writer.h"
#include "server/protocols/content.h"
#include "server/protocols/reading.h"
#include "server/protocols/responses.h"
#include "server/protocols/toolbox.h"

namespace weir::server {
namespace {

constexpr std::string_view stateless =
    "this server keeps no state; send the whole history as input";

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with('_') ? space + name : concat(space, "__", name);
}

/// Of a past call, or of a chosen tool.
std::string flat_name(const Cursor& item) {
  return flat_name(item["namespace"].text_or(""), item["name"].text());
}

/// Codex offers these unasked, to any server.
bool is_offered_by_default(const std::string& type) {
  return type.starts_with("web_search") || type == "image_generation" || type == "tool_search";
}

class Tools {
 public:
  explicit Tools(const Cursor& body) {
    const std::vector<Cursor> given = body["tools"].items();
    for (const Cursor& tool : given) {
      const std::string& type = tool["type"].text();
      if (type == "namespace") {
        std::string preface = tool["description"].text_or("");
        for (const Cursor& member : tool["tools"].items()) {
          add(member, tool["name"].text(), std::exchange(preface, {}));
        }
      } else if (is_offered_by_default(type)) {
        pass_over(tool);
      } else {
        add(tool, {}, {});
      }
    }
    if (box.empty() && !given.empty()) refuse_type(given.front());
    if (const Cursor choice = body["tool_choice"]) choose(choice);
  }

  Toolbox box;
  std::map<std::string, ClientTool> by_name;

 private:
  [[noreturn]] static void refuse_type(const Cursor& tool) {
    unsupported(tool, concat("it has the type ", quote(tool["type"].text()),
                             ", and this server runs no tools itself; give a function"));
  }

  void add(const Cursor& tool, const std::string& space, std::string description) {
    const std::string& type = tool["type"].text();
    if (type != "function" && type != "custom") refuse_type(tool);
    const std::string name = flat_name(space, tool["name"].text());
    by_name[name] = {tool["name"].text(), space, type == "custom"};
    add_paragraph(description, tool["description"].text_or(""));
    if (type == "function") {
      const Cursor schema = tool["parameters"];
      box.add(tool, name, description, schema ? &schema.object() : nullptr,
              tool["strict"].boolean_or(false));
      return;
    }
    Json input = Json::object({{"type", "string"}});
    if (const Cursor grammar = tool["format"]["definition"]) {
      input.add("description", "Text that follows this grammar:\n" + grammar.text());
      pass_over(tool["format"]);
    }
    const Json schema = Json::object({{"type", "object"},
                                      {"properties", Json::object({{"input", input}})},
                                      {"required", Json::array({"input"})}});
    box.add(tool, name, description, &schema, false);
  }

  void choose(const Cursor& choice) {
    if (choice.is_string()) {
      box.choose_mode(choice, choice.one_of({"auto", "none", "required"}));
    } else if (choice["type"].one_of({"function", "custom", "allowed_tools"}) != "allowed_tools") {
      box.choose_tool(choice, flat_name(choice));
    } else {
      std::vector<std::string> names;
      for (const Cursor& tool : choice["tools"].items()) names.push_back(flat_name(tool));
      box.restrict_to(choice, names);
      box.choose_mode(choice, choice["mode"].one_of({"auto", "required"}));
    }
  }
};

/// One assistant turn arrives as a run of items: reasoning, text, calls.
Message& assistant_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "assistant") messages.push_back({"assistant"});
  return messages.back();
}

void read_item(const Cursor& item, ContentReader& reader, std::vector<Message>& messages) {
  const std::string type = item["type"].text_or("message");
  if (type == "message") {
    const std::string& role = item["role"].one_of({"system", "developer", "user", "assistant"});
    if (role == "user") item["content"].required();
    if (role != "assistant") messages.push_back({role});
    reader.add(item["content"], "\n\n",
               role == "assistant" ? assistant_turn(messages) : messages.back());
  } else if (type == "reasoning") {
    std::string text = read_content(item["content"], "\n\n");
    if (text.empty()) text = read_content(item["summary"], "\n\n");
    if (text.empty()) return pass_over(item["encrypted_content"]);
    add_paragraph(assistant_turn(messages).reasoning, text);
  } else if (type == "function_call" || type == "custom_tool_call") {
    std::string arguments = type == "function_call"
                                ? read_arguments(item["arguments"])
                                : Json::object({{"input", item["input"].text()}}).dump();
    assistant_turn(messages).tool_calls.push_back(
        {item["call_id"].text_or(""), flat_name(item), std::move(arguments)});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = "tool", .tool_call_id = item["call_id"].text_or("")});
    reader.add(item["output"], "\n\n", messages.back());
  } else if (type == "item_reference") {
    unsupported(item, stateless);
  } else {
    unsupported(item, concat("it has the type ", quote(type),
                             "; send messages, reasoning, tool calls and their outputs"));
  }
}

std::vector<Message> read_input(const Cursor& body, const Context& context) {
  ContentReader reader(context);
  std::vector<Message> messages;
  if (std::string instructions = body["instructions"].text_or(""); !instructions.empty()) {
    messages.push_back({"system", std::move(instructions)});
  }
  const Cursor input = stands_for("messages", body["input"]);
  if (input.required().is_string()) {
    messages.push_back({"user", input.text()});
  } else {
    for (const Cursor& item : input.items()) read_item(item, reader, messages);
  }
  if (messages.empty()) input.refuse("is empty; a conversation needs at least one message");
  return messages;
}

void refuse_stored_state(const Cursor& body) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key]) unsupported(body[key], stateless);
  }
  if (body["background"].boolean_or(false)) unsupported(body["background"], "stream the response");
  if (body["truncation"].text_or("disabled") != "disabled") {
    unsupported(body["truncation"], "a prompt is never truncated");
  }
  if (!body["context_management"].items().empty()) {
    unsupported(body["context_management"], "compact the history in the client");
  }
  if (const Cursor mode = body["reasoning"]["mode"]) mode.one_of({"standard"});
}

std::optional<int> read_logprobs(const Cursor& body) {
  const int top = body["top_logprobs"].optional_int(0, ChoiceWriter::max_alternatives).value_or(0);
  bool wanted = top > 0;
  for (const Cursor& item : body["include"].items()) {
    wanted = wanted || item.text() == "message.output_text.logprobs";
  }
  return wanted ? std::optional(top) : std::nullopt;
}

Json repeated_settings(const Cursor& body) {
  const Json defaults = Json::object({
      {"instructions", nullptr},
      {"max_output_tokens", nullptr},
      {"metadata", Json::object()},
      {"parallel_tool_calls", true},
      {"reasoning", nullptr},
      {"temperature", nullptr},
      {"text", Json::object({{"format", Json::object({{"type", "text"}})}})},
      {"tool_choice", "auto"},
      {"tools", Json::array()},
      {"top_p", nullptr},
  });
  Json settings = Json::object({{"store", false}, {"truncation", "disabled"}});
  for (const std::string& key : defaults.keys()) {
    settings.add(key, body[key] ? body[key].value() : *defaults.find(key));
  }
  return settings;
}

}  // namespace

Task translate_response(const Cursor& body, const Context& context) {
  Task task = read_settings(body);
  refuse_stored_state(body);
  allow(body, {"client_metadata", "max_tool_calls", "stream_options"});
  pass_over(body["text"]["verbosity"]);

  Request& request = task.request;
  request.max_tokens = body["max_output_tokens"].optional_int(1);
  request.stop = read_stop(body["stop"]);
  request.logprobs = read_logprobs(body);
  request.response_format = read_format(body["text"]["format"], body["text"]["format"]);
  request.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  read_thinking_budget(body, request);

  Conversation conversation{.messages = read_input(body, context)};
  conversation.reasoning_effort = read_effort(body["reasoning"]["effort"]);
  Tools tools(body);
  tools.box.move_into(conversation, request);
  const bool keep_reasoning = body["reasoning"]["context"].text_or("auto") == "all_turns";
  task.prompts.push_back(render(std::move(conversation), request, body, context,
                                {.keep_reasoning = keep_reasoning, .messages_key = "input"}));
  task.writer = make_response_writer(context, std::move(tools.by_name), repeated_settings(body));
  return task;
}

}  // namespace weir::server
