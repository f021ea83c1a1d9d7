#include "chat/template_variables.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"
#include "chat/fitting.h"
#include "chat/images.h"
#include "chat/tags.h"
#include "jinja/json.h"
#include "json/parse.h"

namespace weir::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;
using text::MarkedText;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorKind::invalid_argument, parts...);
}

Value from_user(const std::string& text) { return MarkedText(text, true); }

/// A user's text, but for these tags, which stay the tokens that the model wrote.
Value from_model(std::string_view text, std::initializer_list<std::string_view> tags) {
  MarkedText out;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find('<', at)) != text.npos; ++at) {
    for (const std::string_view tag : tags) {
      if (!text.substr(at).starts_with(tag)) continue;
      out.append(text.substr(done, at - done), true);
      out.append(tag);
      done = at + tag.size();
    }
  }
  out.append(text.substr(done), true);
  return out;
}

/// Undefined unless the text is a JSON object.
Value parse_object(std::string_view json) {
  const auto value = jinja::parse_json(replace_invalid(json));
  return value && value->is_dict() ? *value : Value();
}

/// Arguments that are no JSON object are shown to the model as text. Agents send back calls that
/// were cut off, and refusing one would end that conversation for good.
Value arguments_value(const std::string& arguments) {
  if (trim(arguments).empty() || trim(arguments) == "null") return Dict();
  const auto parsed = json::try_parse(replace_invalid(arguments), {.huge_numbers = true});
  if (parsed && parsed->is_object()) return jinja::from_json(*parsed);
  return Dict{{"arguments", from_user(arguments)}};
}

std::size_t count_values(const Value& value) {
  std::size_t count = 1;
  if (value.is_sequence()) {
    for (const Value& item : value.items()) count += count_values(item);
  } else if (value.is_dict()) {
    for (const auto& entry : value.dict()) count += count_values(entry.second);
  }
  return count;
}

/// A template that prints a value as Python would is given the JSON spelling to print.
Value with_json_literals(const Value& arguments) {
  Dict spelt;
  for (const auto& [name, value] : arguments.dict()) {
    spelt.set(name, value.is(Value::Kind::none)      ? Value("null")
                    : value.is(Value::Kind::boolean) ? Value(value.truthy() ? "true" : "false")
                                                     : value);
  }
  return spelt;
}

/// Reads one conversation's calls. Their arguments come as text, so the limit on a request's own
/// JSON has not counted their values.
class PastCalls {
 public:
  explicit PastCalls(bool json_literals) : json_literals_(json_literals) {}

  Value read(const ToolCall& call) {
    const Value arguments = arguments_value(call.arguments);
    values_ += count_values(arguments);
    if (values_ > json::Limits().max_values) {
      fail_field({"messages"}, " have calls whose arguments hold more than ",
                 json::Limits().max_values, " JSON values in all; shorten the conversation");
    }
    Dict value;
    if (!call.id.empty()) value.set("id", from_user(call.id));
    value.set("type", "function");
    value.set("function",
              Dict{{"name", from_user(call.name)},
                   {"arguments", json_literals_ ? with_json_literals(arguments) : arguments}});
    return value;
  }

 private:
  bool json_literals_;
  std::size_t values_ = 0;
};

Dict message_value(const Message& message, PastCalls& past_calls) {
  Dict value = {{"role", message.role}};
  value.set("content",
            message.role == "assistant"
                ? from_model(message.content, {think_open, think_close, call_open, call_close})
                : from_user(message.content));
  if (!message.images.empty()) value.set("content", content_parts(message));
  if (!message.reasoning.empty()) {
    const Value reasoning = from_model(message.reasoning, {call_open, call_close});
    value.set("reasoning_content", reasoning);
    value.set("thinking", reasoning);
  }
  if (!message.tool_calls.empty()) {
    List calls;
    for (const ToolCall& call : message.tool_calls) calls.push_back(past_calls.read(call));
    value.set("tool_calls", std::move(calls));
  }
  if (!message.tool_call_id.empty()) value.set("tool_call_id", from_user(message.tool_call_id));
  return value;
}

/// Moves the think block into the content, where the template leaves it alone.
void keep_think_block(const Message& message, Dict& value) {
  std::string_view answer = trim(message.content).empty() ? "" : std::string_view(message.content);
  while (answer.starts_with('\n')) answer.remove_prefix(1);
  MarkedText content("<think>\n");
  content.append(from_model(trim(message.reasoning), {call_open, call_close}).text());
  // Between any content and a call, the template itself breaks the line.
  content.append(answer.empty() ? "\n</think>\n" : "\n</think>\n\n");
  content.append(from_model(answer, {think_open, call_open, call_close}).text());
  value.set("content", std::move(content));
  value.set("reasoning_content", "");
}

/// Decides which assistant messages need `keep_think_block`, so that the next prompt begins with
/// what the model has already read.
class ThinkBlockRule {
 public:
  ThinkBlockRule(const Departures& departures, const TemplateTraits& traits, const Dict& variables)
      : departures_(departures), traits_(traits), variables_(variables) {}

  /// `before_query`: a message of the user's comes later. `is_last`: no message does.
  bool must_keep(const Message& message, bool before_query, bool is_last) const {
    if (message.role != "assistant") return false;
    if (message.content.find(think_close) != std::string::npos) return false;  // It has its own.
    return template_drops(message, before_query, is_last) && departure_keeps(message);
  }

 private:
  bool template_drops(const Message& message, bool before_query, bool is_last) const {
    // A request that sets `preserve_thinking` has said what it wants.
    if (!traits_.drops_thinking || variables_.find_string("preserve_thinking")) return false;
    return before_query || (!is_last && !shown_in_own_turn(message));
  }

  bool departure_keeps(const Message& message) const {
    if (departures_.tool_turn_thinking && !message.tool_calls.empty() &&
        shown_in_own_turn(message)) {
      return true;
    }
    return departures_.empty_think_block && message.reasoning.empty() &&
           replies_after_empty_block();
  }

  /// Whether the template shows the message's block until the user next speaks.
  bool shown_in_own_turn(const Message& message) const {
    return !message.reasoning.empty() || !traits_.drops_empty_block;
  }

  /// Whether the template ends this request's prompt with an empty think block.
  bool replies_after_empty_block() const {
    const Value* thinking = variables_.find_string("enable_thinking");
    if (!thinking) return traits_.empty_block_if_unset;
    return traits_.empty_block_if_off && !thinking->truthy();
  }

  const Departures& departures_;
  const TemplateTraits& traits_;
  const Dict& variables_;
};

Value messages_value(const Conversation& conversation, const TemplateTraits& traits,
                     const Dict& variables) {
  const std::vector<Message>& messages = conversation.messages;
  const auto after_query = std::find_if(messages.rbegin(), messages.rend(), is_query).base();
  const ThinkBlockRule rule(conversation.departures, traits, variables);
  PastCalls past_calls(conversation.departures.json_literals && traits.python_literals);
  List values;
  for (auto at = messages.begin(); at != messages.end(); ++at) {
    Dict value = message_value(*at, past_calls);
    if (rule.must_keep(*at, at < after_query, at + 1 == messages.end())) {
      keep_think_block(*at, value);
    }
    values.emplace_back(std::move(value));
  }
  return values;
}

Value tools_value(const std::vector<std::string>& tools) {
  if (tools.empty()) return Value::none();
  List values;
  for (const std::string& tool : tools) {
    values.push_back(parse_object(tool));
    if (!values.back().is_defined()) {
      fail_field({"tools", static_cast<int>(values.size()) - 1},
                 " is not a JSON object, or nests too deeply");
    }
  }
  return values;
}

void set_arguments(const std::string& json, Dict& variables) {
  if (json.empty()) return;
  const Value arguments = parse_object(json);
  if (!arguments.is_defined()) refuse("the template's arguments are not a JSON object");
  for (const auto& [name, value] : arguments.dict()) {
    if (name == "messages" || name == "tools") {
      refuse("the template's arguments cannot set ", name.bytes());
    }
    variables.set(name, value);
  }
}

std::size_t effort_level(std::string_view effort) {
  if (effort == "off") return 0;
  return std::find(effort_levels.begin(), effort_levels.end(), effort) - effort_levels.begin();
}

/// The nearest level that the template accepts, and the higher of two that are as near.
std::size_t nearest_effort(std::size_t level, const TemplateTraits& traits) {
  for (std::size_t distance = 0; distance < effort_levels.size(); ++distance) {
    for (const std::size_t near : {level + distance, level - distance}) {
      if (near < effort_levels.size() && traits.efforts[near]) return near;
    }
  }
  return level;
}

void set_reasoning(const Conversation& conversation, const TemplateTraits& traits,
                   Dict& variables) {
  if (conversation.think) variables.set("enable_thinking", *conversation.think);

  std::size_t level = effort_level(conversation.reasoning_effort);
  if (!conversation.reasoning_effort.empty()) {
    if (level == effort_levels.size()) {
      refuse("the reasoning effort is ", quote(conversation.reasoning_effort),
             "; use none, minimal, low, medium, high, xhigh or max");
    }
    if (!variables.find_string("enable_thinking")) variables.set("enable_thinking", level > 0);
  } else if (const Value* given = variables.find_string("reasoning_effort")) {
    if (given->is_string()) level = effort_level(given->bytes());
  }
  if (level < effort_levels.size()) {
    const bool is_off = level == 0 && traits.says_off;
    variables.set("reasoning_effort",
                  std::string(is_off ? "off" : effort_levels[nearest_effort(level, traits)]));
  }
}

}  // namespace

Dict template_variables(const Conversation& conversation, const TemplateTraits& traits,
                        Dict constants) {
  Dict variables = std::move(constants);
  variables.set("tools", tools_value(conversation.tools));
  set_arguments(conversation.template_arguments, variables);
  set_reasoning(conversation, traits, variables);
  variables.set("messages", messages_value(conversation, traits, variables));
  return variables;
}

}  // namespace weir::chat
