#pragma once

#include <optional>
#include <string>
#include <vector>

namespace weir {

struct ToolCall {
  std::string id;  ///< The caller's own. It is empty in a Reply.
  std::string name;
  std::string arguments;  ///< A JSON object, as text.
};

struct Message {
  std::string role;  ///< "system", "developer", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning;             ///< An assistant's thinking, without its tags.
  std::vector<ToolCall> tool_calls;  ///< An assistant's calls.
  std::string tool_call_id;          ///< The call that a tool message answers.
};

/// Everything in a conversation is text: the spelling of a control token stays a spelling.
struct Conversation {
  std::vector<Message> messages;
  /// One JSON object for each tool: {"type": "function", "function": {"name": ...}}.
  std::vector<std::string> tools;
  /// Whether the model reasons before it answers. Unset leaves that to the model's template.
  std::optional<bool> think;
  /// More variables for the template, as a JSON object, or empty.
  std::string template_arguments;
  /// "none", "minimal", "low", "medium", "high", "xhigh" or "max", or empty. The template gets the
  /// nearest level that it accepts. If `think` is unset, "none" means false and the others true.
  std::string reasoning_effort;
};

}  // namespace weir
