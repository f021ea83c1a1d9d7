#include <algorithm>
#include <map>

#include "server/protocols/choice_writer.h"
#include "server/protocols/content.h"
#include "server/protocols/ollama.h"
#include "server/protocols/reading.h"

namespace weir::server {
namespace {

/// Sampling, limits and the answer's format. An option for loading, such as `num_ctx`, is reported.
Task read_ollama_settings(const Cursor& body, const Context& context) {
  const Cursor options = body["options"];
  Task task = read_settings(options, context);
  task.stream = body["stream"].boolean_or(true);
  Request& request = task.request;
  request.cache_salt = read_salt(body);
  request.stop = read_stop(options["stop"]);
  if (const int limit = options["num_predict"].optional_int(-2).value_or(0); limit > 0)
    request.max_tokens = limit;

  const Cursor format = stands_for("response_format", body["format"]);
  if (format.is_object()) {
    request.response_format = {ResponseFormat::Kind::json_schema, format.value().dump(), false};
  } else if (format.value().truthy()) {
    format.one_of({"json"});
    request.response_format = {ResponseFormat::Kind::json_object};
  }
  const int top = body["top_logprobs"].optional_int(0, ChoiceWriter::max_alternatives).value_or(0);
  if (body["logprobs"].boolean_or(top > 0)) request.logprobs = top;
  // A prompt that is too long is refused, and a reply ends when the context is full.
  for (const char* key : {"truncate", "shift"}) {
    if (body[key].boolean_or(false)) pass_over(body[key]);
  }
  return task;
}

Prompt render_for_ollama(Conversation conversation, const Request& request, const Cursor& body,
                         const Context& context) {
  const Cursor think = body["think"];
  if (think.is_string()) {
    conversation.reasoning_effort = read_effort(think);
  } else {
    conversation.think = think.optional_boolean();
  }
  if (think.value().truthy() && !context.model.info().thinks) pass_over(think);
  const Rendering rendering{.continues = ends_with_prefill(conversation), .thinks = true};
  return render(std::move(conversation), request, body, context, rendering);
}

/// A result may name only its tool. It then answers the first call of that tool which is still
/// open.
class OpenCalls {
 public:
  void open(std::vector<ToolCall>& calls) {
    by_name_.clear();
    for (ToolCall& call : calls) {
      if (call.id.empty()) call.id = concat("call_", count_++);
      by_name_.emplace(call.name, call.id);
    }
  }

  std::string close(const std::string& name) {
    const auto first = by_name_.lower_bound(name);
    return first != by_name_.end() && first->first == name ? by_name_.extract(first).mapped() : "";
  }

 private:
  std::multimap<std::string, std::string> by_name_;
  int count_ = 0;
};

Message read_ollama_message(const Cursor& item, ContentReader& reader, OpenCalls& calls) {
  reader.begin(item);
  Message message{item["role"].one_of({"system", "developer", "user", "assistant", "tool"})};
  for (const Cursor& image : item["images"].items()) reader.add_image(image, message);
  reader.add(item["content"], message);
  if (message.role == "tool") {
    const std::string name = either(item["tool_name"], item["name"]).text_or("");
    message.tool_call_id = item["tool_call_id"] ? item["tool_call_id"].text() : calls.close(name);
  } else if (message.role == "assistant") {
    message.reasoning = item["thinking"].text_or("");
    for (const Cursor& call : item["tool_calls"].items()) {
      const Cursor function = call["function"];
      message.tool_calls.push_back(
          {call["id"].text_or(""), function["name"].text(), read_arguments(function["arguments"])});
    }
    calls.open(message.tool_calls);
  }
  return message;
}

/// Puts the tokens of earlier turns before a prompt. The last of them ended a reply.
void go_on_from(std::vector<Token> earlier, const Model& model, Prompt& prompt) {
  if (earlier.empty()) return;
  std::ranges::copy(model.tokenize("\n", false), std::back_inserter(earlier));
  const int count = static_cast<int>(earlier.size());
  prompt.tokens.insert(prompt.tokens.begin(), earlier.begin(), earlier.end());
  for (int& turn : prompt.turns) turn += count;
  for (PromptImage& image : prompt.images) image.position += count;
}

}  // namespace

bool only_names_model(std::string_view path, const Cursor& body) {
  const auto lacks = [&](std::string_view key) { return !body[key].value().truthy(); };
  if (path == "/api/chat"
          ? !lacks("messages")
          : path != "/api/generate" || !lacks("prompt") || !lacks("suffix") || !lacks("images")) {
    return false;
  }
  allow(body, {"stream"});
  return true;
}

Task translate_ollama_chat(const Cursor& body, const Context& context) {
  Task task = read_ollama_settings(body, context);
  Conversation conversation;
  const std::vector<Cursor> items = body["messages"].items();
  ContentReader reader(context, "", items);
  OpenCalls calls;
  for (const Cursor& item : items)
    conversation.messages.push_back(read_ollama_message(item, reader, calls));
  read_chat_tools(body, conversation, task.request);
  task.prompts.push_back(render_for_ollama(std::move(conversation), task.request, body, context));
  task.writer = make_ollama_writer(OllamaRoute::chat, body, context);
  return task;
}

Task translate_ollama_generate(const Cursor& body, const Context& context) {
  Task task = read_ollama_settings(body, context);
  if (!body["template"].text_or("").empty())
    unsupported(body["template"], "fill it in yourself, and send the prompt with raw");
  const std::string text = body["prompt"].text_or("");
  const std::string suffix = body["suffix"].text_or("");
  const bool is_raw = body["raw"].boolean_or(false);
  if (is_raw || !suffix.empty()) {
    if (body["images"].value().truthy()) unsupported(body["images"], "leave raw and suffix out");
    task.prompts.push_back(suffix.empty() ? context.model.prompt(text)
                                          : read_infill(body["suffix"], {text, suffix}, context));
    task.writer = make_ollama_writer(OllamaRoute::generate, body, context);
    return task;
  }

  Conversation conversation;
  if (std::string system = body["system"].text_or(""); !system.empty())
    conversation.messages.push_back({"system", std::move(system)});
  Message& message = conversation.messages.emplace_back(Message{"user"});
  ContentReader reader(context, "", {});
  reader.begin_only_message();
  for (const Cursor& image : body["images"].items()) reader.add_image(image, message);
  message.content += text;
  Prompt& prompt = task.prompts.emplace_back(
      render_for_ollama(std::move(conversation), task.request, body, context));
  if (body["context"])
    go_on_from(read_tokens(body["context"], context.model), context.model, prompt);
  // Tokens cannot carry an image on.
  task.writer =
      make_ollama_writer(OllamaRoute::generate, body, context,
                         prompt.images.empty() ? std::optional(prompt.tokens) : std::nullopt);
  task.echo_bytes = 24 * prompt.tokens.size();
  return task;
}

}  // namespace weir::server
