// The parts of a request that the protocols spell alike.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocols/protocol.h"

namespace weir::server {

inline constexpr std::string_view billing_line = "x-anthropic-billing-header:";

/// Sampling, `stream`, and vLLM's additions. Refuses other servers' settings that Weir lacks.
Task read_settings(const Cursor& body, const Context& context);

/// Who is asking, as the cache must tell them apart.
std::string read_salt(const Cursor& body);

std::optional<KeepAlive> read_keep_alive(const Cursor& field);

/// Fills in the sampling and the limits that a request has left unset.
void apply_defaults(const Defaults& defaults, Request& request);

/// Accepts fields that cannot change the answer, such as a label.
void allow(const Cursor& body, std::initializer_list<std::string_view> keys);

/// A string, or an array of them.
std::vector<std::string> read_stop(const Cursor& stop);

std::vector<Token> read_tokens(const Cursor& array, const Model& model);

/// One or more fields, each a string or an array of ids.
std::vector<Cursor> texts_or_tokens(const Cursor& field);

/// The prompt for a gap. If the model cannot fill one, `suffix` is refused.
Prompt read_infill(const Cursor& suffix, const Infill& gap, const Context& context);

/// -1 is no limit, as in llama.cpp.
std::optional<int> read_limit(const Cursor& limit, int least);

/// Adds to a text, with a blank line between.
void add_paragraph(std::string& text, std::string_view more);

/// A past call's arguments: JSON text, or the object itself.
std::string read_arguments(const Cursor& arguments);

/// `format` has the type, and `holder` the schema. Other servers' fields are in `body`. `strict` is
/// the protocol's default.
ResponseFormat read_format(const Cursor& body, const Cursor& format, const Cursor& holder,
                           bool strict = false);

std::string read_effort(const Cursor& effort);

/// Anthropic's `thinking` object, which Chat Completions clients send too.
void read_thinking(const Cursor& thinking, Conversation& conversation, Request& request);

/// vLLM's and Qwen's names for a thinking budget, in any chat protocol.
void read_thinking_budget(const Cursor& body, Request& request);

/// What a protocol asks of the template, besides the conversation.
struct Rendering {
  bool keep_reasoning = false;  ///< That of all past turns.
  bool continues =
      false;  ///< Unless it reasons, the reply carries on from the assistant's last message.
  std::string_view messages_key = "messages";  ///< The field that holds the conversation.
  bool thinks = false;  ///< If nothing says otherwise, a model that can reason does.
};

/// Whether the last message is the assistant's, and one that a reply could carry on.
bool ends_with_prefill(const Conversation& conversation);

/// Makes the prompt, after the fields that every chat protocol takes: `chat_template_kwargs`,
/// `continue_final_message`, and `enable_thinking`, which overrules the protocol's own switch.
/// The server's defaults come last.
Prompt render(Conversation conversation, const Request& request, const Cursor& body,
              const Context& context, Rendering rendering = {});

/// A Chat Completions body's tools, and its choice among them.
void read_chat_tools(const Cursor& body, Conversation& conversation, Request& request);

/// A Chat Completions body's messages, tools and reasoning.
Prompt read_chat_prompt(const Cursor& body, const Context& context, Request& request);

}  // namespace weir::server
