#include "server/protocols/choice_writer.h"

#include "server/protocols/writing.h"

namespace weir::server {
namespace {

const char* finish_reason(const Outcome& outcome) {
  switch (outcome.reason()) {
    case FinishReason::stop: return "stop";
    case FinishReason::tool_calls: return "tool_calls";
    default: return "length";
  }
}

Json choice_json(int choice, Json members, Json reason) {
  members.add("index", choice);
  members.add("finish_reason", std::move(reason));
  return members;
}

}  // namespace

ChoiceWriter::ChoiceWriter(const Cursor& body, const Context& context, int n, Names names)
    : model_(context.model),
      names_(names),
      id_(names.id_prefix + context.id),
      created_(unix_time()),
      n_(n),
      include_usage_(body["stream_options"]["include_usage"].boolean_or(false)) {
  const Cursor continuous = body["stream_options"]["continuous_usage_stats"];
  if (continuous.boolean_or(false)) pass_over(continuous);
}

Json ChoiceWriter::whole(std::span<const Outcome> outcomes) {
  Json choices = Json::array();
  for (int i = 0; i < std::ssize(outcomes); ++i) {
    choices.push(choice_json(i, whole_choice(i, outcomes[i].reply), finish_reason(outcomes[i])));
  }
  Json reply = envelope(names_.whole, std::move(choices));
  add_totals(reply, outcomes);
  return reply;
}

void ChoiceWriter::send_chunk(int choice, Json members) {
  const Json choices = Json::array({choice_json(choice, std::move(members), nullptr)});
  send_data(envelope(names_.chunk, choices).dump());
}

void ChoiceWriter::finish(int choice, const Outcome& outcome) {
  const Json last = choice_json(choice, last_chunk(choice), finish_reason(outcome));
  Json chunk = envelope(names_.chunk, Json::array({last}));
  chunk.add("timings", to_json(outcome.reply.timings));
  send_data(chunk.dump());
}

void ChoiceWriter::end(std::span<const Outcome> outcomes) {
  if (include_usage_) {
    Json chunk = envelope(names_.chunk, Json::array());
    add_totals(chunk, outcomes);
    send_data(chunk.dump());
  }
  send_data("[DONE]");
}

void ChoiceWriter::fail(const ApiError& error) {
  send_data(error.body(Dialect::openai).dump());
  send_data("[DONE]");
}

Json ChoiceWriter::envelope(const char* object, Json choices) const {
  Json reply = Json::object(
      {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_.info().name}});
  reply.add("choices", std::move(choices));
  return reply;
}

void ChoiceWriter::add_totals(Json& reply, std::span<const Outcome> outcomes) const {
  const Usage usage = count_usage(outcomes, n_);
  reply.add(
      "usage",
      Json::object({
          {"prompt_tokens", usage.prompt},
          {"completion_tokens", usage.generated},
          {"total_tokens", usage.prompt + usage.generated},
          {"prompt_tokens_details", Json::object({{"cached_tokens", usage.cached}})},
          {"completion_tokens_details", Json::object({{"reasoning_tokens", usage.reasoning}})},
      }));
  reply.add("timings", to_json(outcomes.front().reply.timings));
}

}  // namespace weir::server
