#include "server/protocols/choice_writer.h"

#include "server/protocols/writing.h"

namespace weir::server {
namespace {

const char* finish_reason(const Reply& reply) {
  switch (reported_reason(reply)) {
    case FinishReason::stop: return "stop";
    case FinishReason::tool_calls: return "tool_calls";
    default: return "length";
  }
}

/// With a reply, it is the choice's end.
Json choice_json(int choice, Json members, const Reply* reply = nullptr) {
  members.add("index", choice);
  members.add("finish_reason", reply ? Json(finish_reason(*reply)) : Json());
  if (reply) add_remarks(members, *reply);
  return members;
}

}  // namespace

ChoiceWriter::ChoiceWriter(const Cursor& body, const Context& context, int n, Names names)
    : model_(context.model),
      model_name_(context.name),
      names_(names),
      id_(names.id_prefix + context.id),
      created_(unix_time()),
      n_(n),
      include_usage_(body["stream_options"]["include_usage"].boolean_or(false)) {
  const Cursor continuous = body["stream_options"]["continuous_usage_stats"];
  if (continuous.boolean_or(false)) pass_over(continuous);
  body["stream_options"]["include_obfuscation"];
}

Json ChoiceWriter::whole(std::span<const Reply> replies) {
  Json choices = Json::array();
  for (int i = 0; i < std::ssize(replies); ++i) {
    choices.push(choice_json(i, whole_choice(i, replies[i]), &replies[i]));
  }
  Json body = envelope(names_.whole, std::move(choices));
  add_totals(body, replies);
  return body;
}

void ChoiceWriter::send_chunk(int choice, Json members) {
  const Json choices = Json::array({choice_json(choice, std::move(members))});
  send_data(envelope(names_.chunk, choices).dump());
}

void ChoiceWriter::finish(int choice, const Reply& reply) {
  const Json last = choice_json(choice, last_chunk(choice), &reply);
  Json chunk = envelope(names_.chunk, Json::array({last}));
  chunk.add("timings", timings_json(reply));
  send_data(chunk.dump());
}

void ChoiceWriter::end(std::span<const Reply> replies) {
  if (include_usage_) {
    Json chunk = envelope(names_.chunk, Json::array());
    add_totals(chunk, replies);
    send_data(chunk.dump());
  }
  send_data("[DONE]");
}

void ChoiceWriter::fail(const ApiError& error) {
  send_data(error.body(Dialect::openai).dump());
  send_data("[DONE]");
}

Json ChoiceWriter::envelope(const char* object, Json choices) const {
  Json body = Json::object(
      {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_name_}});
  body.add("choices", std::move(choices));
  add_nulls(body, {"system_fingerprint"});
  if (include_usage_) add_nulls(body, {"usage"});
  return body;
}

void ChoiceWriter::add_totals(Json& body, std::span<const Reply> replies) const {
  const Usage usage = count_usage(replies, n_);
  body.add("usage",
           Json::object({
               {"prompt_tokens", usage.prompt},
               {"completion_tokens", usage.generated},
               {"total_tokens", usage.prompt + usage.generated},
               {"prompt_tokens_details", Json::object({{"cached_tokens", usage.cached}})},
               {"completion_tokens_details", Json::object({{"reasoning_tokens", usage.reasoning}})},
           }));
  body.add("timings", timings_json(replies.front()));
}

}  // namespace weir::server
