// The items of a Responses request's input, as messages.
#include "base/preparation.h"
#include "server/protocols/content.h"
#include "server/protocols/reading.h"
#include "server/protocols/responses.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

bool is_reference(const Cursor& item) {
  return item["type"].text_or(!item["role"] && item["id"] ? "item_reference" : "") ==
         "item_reference";
}

/// An item of input as the store keeps it, and as /input_items lists it.
StoredResponse::Item to_store(Json item) {
  if (item.find("role") && item["type"].is_null()) item.add("type", "message");
  const bool is_message = item["type"].text() == "message";
  if (is_message && item["content"].is_string()) {
    const bool is_output = item["role"].text() == "assistant";
    Json part = Json::object(
        {{"type", is_output ? "output_text" : "input_text"}, {"text", item["content"]}});
    if (is_output) part.add("annotations", Json::array());
    item.add("content", Json::array({part}));
  }
  if (item["status"].is_null()) item.add("status", "completed");
  if (!item["id"].is_string()) item.add("id", (is_message ? "msg_" : "item_") + random_id());
  return {item["id"].text(), item.dump()};
}

class HistoryReader {
 public:
  HistoryReader(const Context& context, std::span<const Cursor> items, ResponseTools& tools,
                Conversation& conversation)
      : reader_(context, "\n\n", items),
        tools_(tools),
        conversation_(conversation),
        messages_(conversation.messages) {}

  /// What could not be read in it has been reported before.
  void read_stored(std::string_view json) {
    Preparation::pause();
    Preparation::charge(2 * json.size());
    read(Cursor(Body::parse(json)));
  }

  void read(const Cursor& item) {
    reader_.begin(item);
    const std::string type =
        item["type"].text_or(is_reference(item) ? "item_reference" : "message");
    if (type.ends_with("_output")) return read_result(item, type);
    allow(item, {"status", "phase", "caller", "execution"});  // Of how it came about.
    if (type == "message") return read_message(item);
    if (type == "reasoning") return read_reasoning(item);
    if (type.ends_with("_call")) return read_call(item, type);
    if (type == "agent_message") {
      Message& message = start("user", concat("From ", item["author"].text_or("an agent"), " to ",
                                              item["recipient"].text_or("you"), ':'));
      reader_.add(item["content"], message);
    } else if (type == "additional_tools") {
      allow(item, {"role"});
      tools_.add(item["tools"], true);
    } else if (type == "configuration_update") {
      if (const Cursor effort = item["reasoning"]["effort"])
        conversation_.reasoning_effort = read_effort(effort);
    } else if (type == "current_time_reminder") {
      start("developer", "The time is " + item["current_time"].text());
    } else {
      reader_.leave_out(item, concat("an item of the type ", quote(type)), "",
                        type == "item_reference" ? assistant() : start("developer"));
    }
  }

 private:
  Message& start(std::string role, std::string content = {}) {
    messages_.push_back({std::move(role), std::move(content)});
    return messages_.back();
  }

  /// One turn arrives as a run of items: reasoning, text, calls.
  Message& assistant() {
    return messages_.empty() || messages_.back().role != "assistant" ? start("assistant")
                                                                     : messages_.back();
  }

  void read_message(const Cursor& item) {
    const std::string& role = item["role"].one_of({"system", "developer", "user", "assistant"});
    if (role == "user") item["content"].required();
    reader_.add(item["content"], role == "assistant" ? assistant() : start(role));
  }

  void read_reasoning(const Cursor& item) {
    Message thoughts{"assistant"}, summary{"assistant"};
    reader_.add(item["content"], thoughts);
    reader_.add(item["summary"], summary);
    const std::string& text = (thoughts.content.empty() ? summary : thoughts).content;
    const Cursor hidden = item["encrypted_content"];
    text.empty() ? pass_over(hidden) : add_paragraph(assistant().reasoning, text);
  }

  /// A hosted tool's call is named after its type, and may hold its own result.
  void read_call(const Cursor& item, const std::string& type) {
    ToolCall call{item["call_id"].text_or(item["id"].text_or(""))};
    call.name =
        item["name"] || type == "function_call" ? flat_name(item) : type.substr(0, type.rfind('_'));
    if (type == "custom_tool_call") {
      call.arguments = custom_arguments(item["input"].text());
    } else if (const Cursor arguments =
                   item["arguments"].or_else(item["action"]).or_else(item["operation"]);
               arguments.is_object() || type == "function_call" || type == "mcp_call") {
      call.arguments = read_arguments(arguments);
    }
    assistant().tool_calls.push_back(call);
    if (item["call_id"] || type == "function_call" || type == "custom_tool_call") return;
    Message& result = start("tool", std::string(read_outcome(item)));
    result.tool_call_id = call.id;
    add_output(item["output"].or_else(item["outputs"]).or_else(item["results"]), result);
  }

  void read_result(const Cursor& item, const std::string& type) {
    allow(item, {"name", "namespace", "caller", "execution"});  // The call has them.
    Message& result = start("tool", std::string(read_outcome(item)));
    result.tool_call_id = item["call_id"].text_or(item["id"].text_or(""));
    if (type == "function_call_output" || type == "custom_tool_call_output")
      return reader_.add(item["output"], result);
    if (type != "tool_search_output")
      return add_output(item["output"].or_else(item["result"]), result);
    tools_.add(item["tools"], true);
    for (const Cursor& tool : item["tools"].items()) {
      if (tool["name"])
        reader_.add_text(concat("[The tool ", tool["name"].text(), " is available.]"), result);
    }
  }

  void add_output(const Cursor& output, Message& result) {
    output && !output.is_string() ? reader_.add_record(output, result)
                                  : reader_.add(output, result);
  }

  ContentReader reader_;
  ResponseTools& tools_;
  Conversation& conversation_;
  std::vector<Message>& messages_;
};

std::shared_ptr<const StoredResponse> find_previous(const Cursor& id, const Shelf& shelf) {
  if (!id) return nullptr;
  if (auto found = shelf.store ? shelf.store->find(shelf.owner, id.text()) : nullptr) return found;
  throw ApiError(404, "previous_response_not_found",
                 concat("Previous response with id ", quote(id.text()),
                        " not found. It may have expired; send the whole history as input."),
                 "previous_response_id");
}

}  // namespace

Conversation read_history(const Cursor& body, const Context& context, ResponseTools& tools,
                          StoredResponse* stored) {
  Conversation conversation{.reasoning_effort = read_effort(body["reasoning"]["effort"])};
  if (std::string instructions = body["instructions"].text_or(""); !instructions.empty()) {
    conversation.messages.push_back({"system", std::move(instructions)});
  }
  const Cursor input = stands_for("messages", body["input"]);
  const std::vector<Cursor> items =
      input.required().is_string() ? std::vector<Cursor>() : input.items();
  HistoryReader reader(context, items, tools, conversation);
  const Shelf& shelf = context.responses;
  if (const auto previous = find_previous(body["previous_response_id"], shelf)) {
    for (const StoredResponse* turn : previous->turns()) {
      for (const auto& item : turn->input) reader.read_stored(item.json);
      for (const auto& item : turn->output) reader.read_stored(item.json);
    }
    if (stored) stored->previous = previous;
  }
  if (input.is_string()) {
    conversation.messages.push_back({"user", input.text()});
    if (stored)
      stored->input = {to_store(Json::object({{"role", "user"}, {"content", input.text()}}))};
  }
  for (const Cursor& item : items) {
    const std::string& id = item.value()["id"].text();
    const auto known =
        is_reference(item) && shelf.store ? shelf.store->find_item(shelf.owner, id) : std::nullopt;
    known ? reader.read_stored(*known) : reader.read(item);
    if (stored)
      stored->input.push_back(known ? StoredResponse::Item{id, *known} : to_store(item.value()));
  }
  if (conversation.messages.empty())
    input.refuse("is empty; a conversation needs at least one message");
  return conversation;
}

}  // namespace weir::server
