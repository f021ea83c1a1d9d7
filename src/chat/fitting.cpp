#include "chat/fitting.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"
#include "chat/images.h"
#include "json/parse.h"

namespace weir::chat {
namespace {

using Messages = std::vector<Message>;

constexpr std::string_view result_open = "<tool_response>";
constexpr std::string_view result_close = "</tool_response>";

bool is_instruction(const Message& message) {
  return message.role == "system" || message.role == "developer";
}
bool is_result(const Message& message) { return message.role == "tool"; }

void prepend(Message& message, std::string_view text) {
  message.content.insert(0, text);
  for (MessageImage& placed : message.images) placed.offset += text.size();
}

/// Templates show no ids, so a model takes the nth result for the nth call's.
class ResultSorter {
 public:
  /// Adds what came after one assistant's turn, and before the next.
  void add(std::span<const ToolCall> calls, std::span<Message> after, Messages& out) {
    std::multimap<std::string_view, std::size_t> open;
    for (std::size_t i = 0; i < calls.size(); ++i) open.emplace(calls[i].id, i);
    std::vector<Message*> places(calls.size());
    std::vector<Message*> nameless, late;
    for (Message& message : after) {
      if (!is_result(message)) continue;
      const std::string& id = message.tool_call_id;
      if (const auto call = open.lower_bound(id); call != open.end() && call->first == id) {
        places[call->second] = &message;
        open.erase(call);
      } else if (const auto earlier = unanswered_.find(id); earlier != unanswered_.end()) {
        prepend(message, concat("[The result of an earlier call of ", earlier->second, "]\n"));
        late.push_back(&message);
      } else {
        nameless.push_back(&message);
      }
    }
    auto gap = places.begin();
    for (Message* result : nameless) {
      gap = std::find(gap, places.end(), nullptr);
      gap == places.end() ? late.push_back(result) : void(*gap = result);
    }
    for (std::size_t i = 0; i < calls.size(); ++i) {
      if (!places[i] && !calls[i].id.empty()) unanswered_[calls[i].id] = calls[i].name;
    }
    while (late.empty() && !places.empty() && !places.back()) places.pop_back();
    places.insert(places.end(), late.begin(), late.end());

    auto next = places.begin();
    std::vector<bool> results(after.size());
    std::transform(after.begin(), after.end(), results.begin(), is_result);
    for (std::size_t i = 0; i < after.size(); ++i) {
      for (; results[i] && !*next; ++next) out.push_back({"tool", "[No result]"});
      out.push_back(std::move(results[i] ? **next++ : after[i]));
    }
  }

 private:
  std::map<std::string, std::string> unanswered_;  ///< The tools' names, by the calls' ids.
};

void sort_results(Messages& messages) {
  Messages sorted;
  sorted.reserve(messages.size());
  ResultSorter sorter;
  std::vector<ToolCall> calls;
  for (auto at = messages.begin();; ++at) {
    const auto turn = std::ranges::find(at, messages.end(), "assistant", &Message::role);
    if (turn != at) sorter.add(std::exchange(calls, {}), {at, turn}, sorted);
    if (turn == messages.end()) break;
    at = turn;
    for (const ToolCall& call : at->tool_calls) calls.push_back({call.id, call.name});
    sorted.push_back(std::move(*at));
  }
  messages = std::move(sorted);
}

/// It goes before the user's last message, so that one that changes leaves all earlier turns
/// cached.
void show_schema(const std::string& text, Messages& messages) {
  const auto schema = json::try_parse(text);
  if (!schema || !schema->has_text_under("description")) return;
  const std::string request = concat("Answer with JSON that follows this schema:\n",
                                     schema->dump(json::python_style), "\n\n");
  const auto query = std::find_if(messages.rbegin(), messages.rend(), is_query);
  query == messages.rend() ? messages.push_back({"user", request}) : prepend(*query, request);
}

/// JSON in which no tag of the model's own is left.
std::string without_tags(const Json& value) {
  std::string text;
  const std::string json = value.dump(json::python_style);
  for (std::size_t i = 0; i < json.size(); ++i) {
    const auto is_here = [&](std::string_view tag) {
      return json.compare(i, tag.size(), tag) == 0;
    };
    const bool is_tag =
        json[i] == '<' &&
        std::ranges::any_of(std::array{call_open, call_close, think_open, think_close}, is_here);
    text += is_tag ? R"(\u003c)" : std::string_view(&json[i], 1);
  }
  return text;
}

std::string tool_instructions(const std::vector<std::string>& tools) {
  std::string text = "You can call these tools:\n<tools>\n";
  for (const std::string& source : tools) {
    const Json tool = json::try_parse(replace_invalid(source)).value_or(Json());
    if (!tool.is_object()) {
      fail_field({"tools", static_cast<int>(&source - tools.data())},
                 " is not a JSON object, or nests too deeply");
    }
    text += without_tags(tool["function"].is_object() ? tool["function"] : tool) + '\n';
  }
  return concat(text, "</tools>\nTo call one, write:\n", call_open, '\n',
                R"({"name": "the tool's name", "arguments": {...}})", '\n', call_close,
                "\nIts result comes back in ", result_open, ". If no tool is needed, just answer.");
}

void wrap_result(Message& message) {
  // Its text cannot close the wrapper. The length is kept, and so are the images' places.
  for (std::size_t at = 0; (at = message.content.find(result_close, at)) != std::string::npos;) {
    message.content[at + result_close.find('_')] = '-';
  }
  prepend(message, concat(result_open, '\n'));
  message.content += concat('\n', result_close);
  message.role = "user";
  message.tool_call_id.clear();
}

/// For a template that has no tools: they, the calls and the results become text.
void teach_tools(Conversation& conversation) {
  Messages messages;
  bool follows_result = false;
  for (Message& message : conversation.messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      const Json arguments =
          json::try_parse(replace_invalid(call.arguments)).value_or(call.arguments);
      const Json whole = Json::object({{"name", call.name}, {"arguments", arguments}});
      message.content += concat(message.content.empty() ? "" : "\n", call_open, '\n',
                                without_tags(whole), '\n', call_close);
    }
    const bool joins = std::exchange(follows_result, is_result(message)) && is_result(message);
    if (is_result(message)) wrap_result(message);
    if (!joins) {
      messages.push_back(std::move(message));
      continue;
    }
    Message& turn = messages.back();
    turn.content += '\n';
    for (MessageImage& placed : message.images) placed.offset += turn.content.size();
    turn.content += message.content;
    std::ranges::move(message.images, std::back_inserter(turn.images));
  }
  if (!conversation.tools.empty()) {
    if (!is_instruction(messages.front())) messages.insert(messages.begin(), {"system"});
    std::string& system = messages.front().content;
    system += concat(system.empty() ? "" : "\n\n",
                     tool_instructions(std::exchange(conversation.tools, {})));
  }
  conversation.messages = std::move(messages);
}

void fit_roles(Conversation& conversation, const TemplateTraits& traits) {
  Messages messages;
  for (Message& message : conversation.messages) {
    if (message.role == "developer" && !traits.developer_role) message.role = "system";
    if (is_instruction(message) && !messages.empty() && !traits.late_system) {
      if (is_instruction(messages.back())) {
        messages.back().content += "\n\n" + message.content;
        continue;
      }
      // Moved to the top, it would change the prompt's start, and all would be read again.
      if (conversation.departures.late_system) message.role = "user";
    }
    messages.push_back(std::move(message));
  }
  if (!traits.no_user && std::ranges::none_of(messages, is_query)) {
    messages.insert(std::ranges::find_if_not(messages, is_instruction), {"user"});
  }
  conversation.messages = std::move(messages);
}

}  // namespace

bool is_query(const Message& message) {
  const std::string_view content = trim(message.content);
  return message.role == "user" &&
         !(content.starts_with(result_open) && content.ends_with(result_close));
}

void check(const Conversation& conversation) {
  const Messages& messages = conversation.messages;
  if (messages.empty()) fail_field({"messages"}, " is empty; a conversation needs at least one");
  constexpr std::array roles = {"system", "developer", "user", "assistant", "tool"};
  for (int i = 0; i < std::ssize(messages); ++i) {
    if (std::find(roles.begin(), roles.end(), messages[i].role) == roles.end()) {
      fail_field({"messages", i, "role"}, " is ", quote(messages[i].role),
                 "; use system, developer, user, assistant or tool");
    }
    check_images(messages[i], i);
  }
}

void add_preface(std::span<const Message> preface, Messages& messages) {
  const auto turns = std::ranges::find_if_not(messages, is_instruction);
  const bool has_own = turns != messages.begin();
  messages.insert(turns,
                  has_own ? std::ranges::find_if_not(preface, is_instruction) : preface.begin(),
                  preface.end());
}

void fit(Conversation& conversation, const TemplateTraits& traits) {
  sort_results(conversation.messages);
  show_schema(conversation.answer_schema, conversation.messages);
  if (traits.calls == CallForm::taught) teach_tools(conversation);
  fit_roles(conversation, traits);
}

}  // namespace weir::chat
