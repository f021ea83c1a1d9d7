#include "server/protocols/choice_writer.h"
#include "server/protocols/reading.h"
#include "server/protocols/responses.h"

namespace weir::server {
namespace {

void refuse_other_state(const Cursor& body) {
  if (body["conversation"]) unsupported(body["conversation"], "use previous_response_id");
  if (body["prompt"])
    unsupported(body["prompt"], "this server keeps no prompts; send its text as instructions");
  if (body["background"].boolean_or(false)) unsupported(body["background"], "stream the response");
  // A prompt that is too long gets the usual refusal, on which agents compact their history.
  if (body["truncation"].text_or("disabled") != "disabled") pass_over(body["truncation"]);
  if (!body["context_management"].items().empty()) pass_over(body["context_management"]);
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
      {"max_tool_calls", nullptr},
      {"metadata", Json::object()},
      {"parallel_tool_calls", true},
      {"previous_response_id", nullptr},
      {"prompt_cache_key", nullptr},
      {"reasoning", nullptr},
      {"safety_identifier", nullptr},
      {"temperature", nullptr},
      {"text", Json::object({{"format", Json::object({{"type", "text"}})}})},
      {"tool_choice", "auto"},
      {"tools", Json::array()},
      {"top_logprobs", 0},
      {"top_p", nullptr},
      {"user", nullptr},
  });
  Json settings =
      Json::object({{"truncation", "disabled"}, {"background", false}, {"service_tier", nullptr}});
  for (const std::string& key : defaults.keys()) {
    settings.add(key, body[key] ? body[key].value() : *defaults.find(key));
  }
  return settings;
}

}  // namespace

Task translate_response(const Cursor& body, const Context& context) {
  Task task = read_settings(body, context);
  refuse_other_state(body);
  allow(body, {"client_metadata", "max_tool_calls", "stream_options"});

  Request& request = task.request;
  request.max_tokens = read_limit(body["max_output_tokens"], 1);
  request.stop = read_stop(body["stop"]);
  request.logprobs = read_logprobs(body);
  request.response_format = read_format(body, body["text"]["format"], body["text"]["format"]);
  request.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  read_thinking_budget(body, request);

  ResponseTools tools;
  tools.add(body["tools"]);
  std::optional<StoredResponse> stored;
  if (body["store"].boolean_or(true) && context.responses.store &&
      context.responses.store->is_enabled())
    stored.emplace();
  Conversation conversation = read_history(body, context, tools, stored ? &*stored : nullptr);
  for (std::size_t i = 0; stored && i < stored->input.size(); ++i)
    task.echo_bytes += stored->input[i].json.size();
  if (const Cursor choice = body["tool_choice"]) tools.choose(choice);
  tools.box.move_into(conversation, request);
  const bool keep_reasoning = body["reasoning"]["context"].text_or("auto") == "all_turns";
  task.prompts.push_back(render(std::move(conversation), request, body, context,
                                {.keep_reasoning = keep_reasoning, .messages_key = "input"}));
  task.writer = make_response_writer(context, std::move(tools.by_name), repeated_settings(body),
                                     std::move(stored));
  return task;
}

Json count_response_tokens(const Cursor& body, const Context& context) {
  return Json::object(
      {{"object", "response.input_tokens"},
       {"input_tokens", translate_response(body, context).prompts.front().tokens.size()}});
}

}  // namespace weir::server
