#include "json/parse.h"
#include "server/protocols/content.h"
#include "server/protocols/messages.h"
#include "server/protocols/reading.h"
#include "server/protocols/toolbox.h"

namespace weir::server {
namespace {

std::string read_thinking_block(const Cursor& block) {
  const std::string signature = block["signature"].text_or("");
  const std::string& shown = block["thinking"].text();
  const bool hidden = shown.empty() && signature.starts_with(signature_prefix);
  return hidden ? signature.substr(signature_prefix.size()) : shown;
}

/// Turns of one role in a row are one turn.
Message& turn(const std::string& role, std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != role) messages.push_back({role});
  return messages.back();
}

/// The tools that Anthropic's models know by their type, and that the client runs.
const Json& built_in_tools() {
  static const Json tools = json::parse(R"({
    "bash": {"description": "Runs a command in a shell that keeps its state.",
      "schema": {"type": "object", "properties": {"command": {"type": "string"},
        "restart": {"type": "boolean", "description": "Start a new shell instead."}}}},
    "text_editor": {"description": "Shows, creates or changes a text file.",
      "schema": {"type": "object", "required": ["command", "path"], "properties": {
        "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
        "path": {"type": "string"},
        "view_range": {"type": "array", "items": {"type": "integer"}, "description": "view: the first and last line."},
        "file_text": {"type": "string", "description": "create: the whole text."},
        "old_str": {"type": "string", "description": "str_replace: text that the file has just once."},
        "new_str": {"type": "string", "description": "str_replace: what takes its place."},
        "insert_line": {"type": "integer", "description": "insert: after this line, or 0."},
        "insert_text": {"type": "string"}}}}})");
  return tools;
}

void add_tool(const Cursor& tool, Toolbox& tools) {
  const std::string type = tool["type"].text_or("custom");
  const Json& built_in = built_in_tools()[type.substr(0, type.rfind("_20"))];
  if (type != "custom" && built_in.is_null()) return tools.add_hosted(tool);
  allow(tool, {"eager_input_streaming"});
  std::string description = tool["description"].text_or(built_in["description"].text());
  for (const Cursor& example : tool["input_examples"].items()) {
    add_paragraph(description, "Example: " + example.required().value().dump());
  }
  tools.add(tool, tool["name"].text(), description,
            type == "custom" ? &tool["input_schema"].object() : &built_in["schema"],
            tool["strict"].boolean_or(false));
}

/// The calls that Anthropic's servers ran, and their results, are shown like the client's.
void read_block(const Cursor& block, const std::string& role, ContentReader& reader, Toolbox& tools,
                std::vector<Message>& messages) {
  const std::string& type = block["type"].text();
  if (type.ends_with("tool_result")) {
    messages.push_back({.role = "tool",
                        .content = std::string(read_outcome(block)),
                        .tool_call_id = block["tool_use_id"].text()});
    const Cursor content = block["content"];
    content.is_object() ? reader.add_record(content, messages.back())
                        : reader.add(content, messages.back());
  } else if (role == "assistant" && type.ends_with("tool_use")) {
    allow(block, {"caller"});
    turn(role, messages)
        .tool_calls.push_back(
            {block["id"].text_or(""), block["name"].text(), read_arguments(block["input"])});
  } else if (role == "assistant" && type == "thinking") {
    add_paragraph(turn(role, messages).reasoning, read_thinking_block(block));
  } else if (type == "redacted_thinking") {
    pass_over(block);
  } else {
    if (type == "tool_addition") {
      const Cursor tool = block["tool"]["definition"];
      if (tool && !tools.has(tool["name"].text_or(""))) add_tool(tool, tools);
    }
    reader.add_part(block, turn(role, messages));
  }
}

std::vector<Message> read_messages(const Cursor& body, const Context& context, Toolbox& tools) {
  // Turns are merged and split, so the library's index of a message is not the client's.
  const std::vector<Cursor> items = stands_for("messages", body["messages"]).required().items();
  if (items.empty()) body["messages"].refuse("is empty; a conversation needs at least one");
  ContentReader reader(context, "\n\n", items);
  std::vector<Message> messages = {{"system"}};
  reader.add(body["system"], messages.back());
  if (messages.back().content.empty()) messages.clear();
  for (const Cursor& item : items) {
    reader.begin(item);
    const std::string& role = item["role"].one_of({"user", "assistant", "system"});
    const Cursor content = item["content"];
    if (role == "user") content.required();
    if (content.is_array() && !content.value().items().empty()) {
      for (const Cursor& block : content.items()) read_block(block, role, reader, tools, messages);
    } else if (content || role != "system") {
      reader.add(content, turn(role, messages));
    }
  }
  return messages;
}

void choose_tools(const Cursor& body, Toolbox& tools) {
  if (const Cursor choice = body["tool_choice"]) {
    const std::string& type = choice["type"].one_of({"auto", "any", "tool", "none"});
    if (type == "tool") {
      tools.choose_tool(choice, choice["name"].text());
    } else {
      tools.choose_mode(choice, type);
    }
  }
}

/// Whether the reasoning of all past turns is to be kept, which is all that Claude Code asks.
bool read_context_management(const Cursor& management) {
  bool keep_reasoning = false;
  for (const Cursor& edit : management["edits"].items()) {
    const Cursor keep = edit["keep"];
    if (edit["type"].text().starts_with("clear_thinking") &&
        (keep.is_string() ? keep : keep["type"]).text_or("") == "all") {
      keep_reasoning = true;
    } else {
      pass_over(edit);
    }
  }
  return keep_reasoning;
}

/// With `prefills`, an assistant's last message begins the reply.
Prompt read_prompt(const Cursor& body, const Context& context, Request& request, bool prefills) {
  allow(body, {"model", "cache_control", "inference_geo", "speed"});
  for (const char* key : {"compaction", "container", "thread"}) {
    if (body[key]) unsupported(body[key], "this server keeps no state and runs no tools");
  }
  if (!body["mcp_servers"].items().empty()) {
    unsupported(body["mcp_servers"], "this server runs no tools; call them in the client");
  }
  Toolbox tools;
  for (const Cursor& tool : body["tools"].items()) add_tool(tool, tools);
  Conversation conversation{.messages = read_messages(body, context, tools)};
  if (!context.defaults.think && context.defaults.reasoning_effort.empty())
    conversation.think = false;
  conversation.reasoning_effort = read_effort(body["output_config"]["effort"]);
  read_thinking(body["thinking"], conversation, request);
  allow(body["thinking"], {"display"});  // It is for the reply.
  read_thinking_budget(body, request);
  request.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].boolean_or(false);
  choose_tools(body, tools);
  tools.move_into(conversation, request);
  const Rendering rendering{.keep_reasoning = read_context_management(body["context_management"]),
                            .continues = prefills && ends_with_prefill(conversation)};
  return render(std::move(conversation), request, body, context, rendering);
}

}  // namespace

Task translate_message(const Cursor& body, const Context& context) {
  Task task = read_settings(body, context);
  Request& request = task.request;
  const int max_tokens = body["max_tokens"].required().optional_int(0).value_or(0);
  request.max_tokens = max_tokens;
  request.stop = read_stop(body["stop_sequences"]);
  const Cursor format = either(body["output_config"]["format"], body["output_format"]);
  request.response_format = read_format(body, format, format, true);

  task.prompts.push_back(read_prompt(body, context, request, true));
  const bool omit_thinking = body["thinking"]["display"].text_or("") == "omitted";
  task.writer = make_message_writer(context, max_tokens, omit_thinking);
  return task;
}

Json count_message_tokens(const Cursor& body, const Context& context) {
  const Cursor format = either(body["output_config"]["format"], body["output_format"]);
  Request request{.response_format = read_format(body, format, format, true)};
  // A client may count any part of a history, even one that could not be continued.
  return Json::object({{"input_tokens", read_prompt(body, context, request, false).tokens.size()}});
}

}  // namespace weir::server
