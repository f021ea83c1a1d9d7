#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weir/image.h"

namespace weir {

struct ToolCall {
  std::string id;  ///< The caller's own. It is empty in a Reply.
  std::string name;
  std::string arguments;  ///< A JSON object, as text.
};

struct MessageImage {
  std::size_t offset = 0;  ///< The bytes of the message's content that come before it.
  Image image;
  bool scaled = false;  ///< It came from Model::scale.
};

struct Message {
  std::string role;  ///< "system", "developer", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning;             ///< An assistant's thinking, without its tags.
  std::vector<ToolCall> tool_calls;  ///< An assistant's calls.
  std::string tool_call_id;          ///< The call that a tool message answers.
  std::vector<MessageImage> images;  ///< In the order of their offsets.
};

/// Where a prompt may differ from the stock template's, so that what the model has read once stays
/// the start of the next prompt. None of them depends on what is cached.
struct Departures {
  /// A turn that called a tool keeps its think block when a later user message arrives.
  bool tool_turn_thinking = true;
  /// With thinking off, past turns keep the empty think block that they were written after.
  bool empty_think_block = true;
  /// Past arguments are `true`, `false` and `null`, where the template would write `True`.
  bool json_literals = true;
  /// A system message in mid-conversation stays there as the user's, if the template refuses it.
  bool late_system = true;

  static constexpr Departures none() { return {false, false, false, false}; }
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
  Departures departures;
  /// A larger image is scaled down to about this area. Unset takes the default budget.
  std::optional<int> max_image_pixels;
  /// The last message is the assistant's, and the reply goes on from its end.
  bool continue_final_message = false;
  /// The JSON Schema of the answer, as text. If it has descriptions, the model is shown it.
  std::string answer_schema;
};

}  // namespace weir
