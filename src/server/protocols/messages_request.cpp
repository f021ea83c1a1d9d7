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

void read_block(const Cursor& block, const std::string& role, ContentReader& reader,
                std::vector<Message>& messages) {
  const std::string& type = block["type"].text();
  if (role == "user" && type == "tool_result") {
    messages.push_back({.role = "tool", .tool_call_id = block["tool_use_id"].text()});
    reader.add(block["content"], "\n\n", messages.back());
  } else if (role == "assistant" && type == "tool_use") {
    turn(role, messages)
        .tool_calls.push_back(
            {block["id"].text_or(""), block["name"].text(), read_arguments(block["input"])});
  } else if (role == "assistant" && type == "thinking") {
    add_paragraph(turn(role, messages).reasoning, read_thinking_block(block));
  } else if (type == "redacted_thinking") {
    pass_over(block);
  } else {
    reader.add_part(block, "\n\n", turn(role, messages));
  }
}

std::vector<Message> read_messages(const Cursor& body, const Context& context) {
  ContentReader reader(context);
  std::vector<Message> messages;
  if (std::string system = read_content(body["system"], "\n\n"); !system.empty()) {
    messages.push_back({"system", std::move(system)});
  }
  // Turns are merged and split, so the library's index of a message is not the client's.
  const std::vector<Cursor> items = stands_for("messages", body["messages"]).required().items();
  if (items.empty()) body["messages"].refuse("is empty; a conversation needs at least one");
  for (const Cursor& item : items) {
    const std::string& role = item["role"].one_of({"user", "assistant", "system"});
    const Cursor content = item["content"];
    if (role == "user") content.required();
    if (content.is_array() && !content.value().items().empty()) {
      for (const Cursor& block : content.items()) read_block(block, role, reader, messages);
    } else {
      reader.add(content, "\n\n", turn(role, messages));
    }
  }
  return messages;
}

Toolbox read_declared_tools(const Cursor& body) {
  Toolbox tools;
  for (const Cursor& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].text_or("custom"); type != "custom") {
      unsupported(tool, concat("it has the type ", quote(type),
                               ", and this server has no tools of its own; give an input_schema"));
    }
    std::string description = tool["description"].text_or("");
    for (const Cursor& example : tool["input_examples"].items()) {
      add_paragraph(description, "Example: " + example.required().value().dump());
    }
    tools.add(tool, tool["name"].text(), description, &tool["input_schema"].object(),
              tool["strict"].boolean_or(false));
  }
  if (const Cursor choice = body["tool_choice"]) {
    const std::string& type = choice["type"].one_of({"auto", "any", "tool", "none"});
    if (type == "tool") {
      tools.choose_tool(choice, choice["name"].text());
    } else {
      tools.choose_mode(choice, type == "any" ? "required" : type);
    }
  }
  return tools;
}

/// Whether the reasoning of all past turns is to be kept, which is all that Claude Code asks.
bool read_context_management(const Cursor& management) {
  bool keep_reasoning = false;
  for (const Cursor& edit : management["edits"].items()) {
    if (!edit["type"].text().starts_with("clear_thinking")) {
      unsupported(edit, "edit the history in the client");
    }
    const Cursor keep = edit["keep"];
    keep_reasoning = (keep.is_string() ? keep : keep["type"]).text_or("") == "all";
    if (!keep_reasoning) pass_over(edit);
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
  Conversation conversation{.messages = read_messages(body, context), .think = false};
  conversation.reasoning_effort = read_effort(body["output_config"]["effort"]);
  read_thinking(body["thinking"], conversation, request);
  read_thinking_budget(body, request);
  request.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].boolean_or(false);
  read_declared_tools(body).move_into(conversation, request);
  const Rendering rendering{.keep_reasoning = read_context_management(body["context_management"]),
                            .continues = prefills && !conversation.messages.empty() &&
                                         conversation.messages.back().role == "assistant"};
  return render(std::move(conversation), request, body, context, rendering);
}

}  // namespace

Task translate_message(const Cursor& body, const Context& context) {
  Task task = read_settings(body);
  Request& request = task.request;
  const int max_tokens = body["max_tokens"].required().optional_int(0).value_or(0);
  request.max_tokens = max_tokens;
  request.stop = read_stop(body["stop_sequences"]);
  const Cursor format = body["output_config"]["format"].or_else(body["output_format"]);
  request.response_format = read_format(format, format);
  pass_over(body["output_config"]["task_budget"]);

  task.prompts.push_back(read_prompt(body, context, request, true));
  const bool omit_thinking = body["thinking"]["display"].text_or("") == "omitted";
  task.writer = make_message_writer(context, max_tokens, omit_thinking);
  return task;
}

Json count_message_tokens(const Cursor& body, const Context& context) {
  Request request;
  // A client may count any part of a history, even one that could not be continued.
  return Json::object({{"input_tokens", read_prompt(body, context, request, false).tokens.size()}});
}

}  // namespace weir::server
