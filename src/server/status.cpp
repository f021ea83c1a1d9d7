#include "server/status.h"

#include "server/protocols/writing.h"
#include "server/routes.h"

namespace weir::server {
namespace {

HttpResponse answer(const Json& json) { return {.body = json.dump()}; }

struct Chosen {
  Chosen(Service& service, const HttpHead& head)
      : served(service.models.find(head.parameter("model"))),
        card(service.models.residence().card(served)) {}

  const ServedModel& served;
  std::shared_ptr<const Card> card;
};

Json notices_json(const Service& service, const Card& card) {
  Json notices = service.notices;
  for (const std::string& notice : card.notices) notices.push(notice);
  return notices;
}

Json model_json(Service& service, ServedModel& model, const std::string& name, Dialect dialect) {
  const Residence::Status status = service.models.residence().status(model);
  const int context = status.card->plan.options.context;
  if (dialect == Dialect::anthropic) {
    return Json::object({{"id", name},
                         {"type", "model"},
                         {"display_name", name},
                         {"created_at", rfc_3339(service.started)},
                         {"lifecycle", "active"},
                         {"max_input_tokens", context}});
  }
  return Json::object(
      {{"id", name},
       {"object", "model"},
       {"created", service.started},
       {"owned_by", "weir"},
       {"max_model_len", context},
       {"status", Json::object({{"value", status.is_loaded ? "loaded" : "unloaded"}})}});
}

}  // namespace

/// One model's fault is no fault of a server that has others.
HttpResponse describe_health(Service& service, const HttpHead& head) {
  if (!service.is_ready) return {503, Json::object({{"status", "loading"}}).dump()};
  Json faults = Json::object();
  for (ServedModel& model : service.models.all()) {
    const std::string fault = service.models.residence().status(model).fault;
    if (!fault.empty()) faults.add(model.spec.id, fault);
  }
  const bool has_failed = faults.items().size() == service.models.all().size();
  Json health = Json::object({{"status", has_failed ? "failed" : "ready"}});
  // A model's name, its notices and a fault may each hold a path.
  if (service.guard.has_key(head) && has_failed) {
    health.add("error", faults.items().front());
  } else if (service.guard.has_key(head)) {
    const Chosen chosen(service, head);
    health.add("model", chosen.served.spec.id);
    health.add("notices", notices_json(service, *chosen.card));
    if (faults.truthy()) health.add("faults", faults);
  }
  return {has_failed ? 503 : 200, health.dump()};
}

HttpResponse describe_metrics(Service& service, const HttpHead&) {
  Models& models = service.models;
  for (ServedModel& model : models.all()) models.residence().status(model);
  return {.body = service.metrics.render(models.are_several() ? "" : models.all().front().spec.id,
                                         service.in_flight, service.transport.budget().used()),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse describe_version(Service&, const HttpHead&) {
  return answer(Json::object({{"version", version()}}));
}

HttpResponse describe_tokenizer(Service& service, const HttpHead& head) {
  const auto card = Chosen(service, head).card;
  const ModelInfo& model = card->model;
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return answer(Json::object({{"tokenizer_class", "PreTrainedTokenizerFast"},
                              {"bos_token", or_null(model.bos_token)},
                              {"eos_token", or_null(model.eos_token)},
                              {"model_max_length", card->plan.options.context},
                              {"chat_template", or_null(model.chat_template)}}));
}

HttpResponse describe_server(Service& service, const HttpHead& head) {
  const auto [served, card] = Chosen(service, head);
  const ModelInfo& model = card->model;
  const EngineInfo& info = card->plan;
  const EngineOptions& options = info.options;
  return answer(Json::object({
      // SGLang's names, which its router reads.
      {"version", version()},
      {"model_path", model.name},
      {"served_model_name", served.spec.id},
      {"context_length", options.context},
      {"max_running_requests", options.streams},
      {"max_queued_requests", service.options.queue},
      {"chunked_prefill_size", options.chunk},
      {"quantization", to_string(options.quant)},
      {"device", to_string(options.device)},
      {"tp_size", 1},
      {"dp_size", 1},
      // Weir's.
      {"architecture", model.architecture},
      {"parameters", model.parameters},
      {"has_vision", model.has_vision},
      {"decider", model.decider},
      {"embedder", model.embedder},
      {"reranker", model.reranker},
      {"isa", to_string(options.isa)},
      {"threads", options.threads},
      {"weight_bytes", info.weight_bytes},
      {"state_bytes", info.state_bytes},
      {"kv_bytes_per_token", info.kv_bytes_per_token},
      {"cache_size", options.cache_size},
      {"memory", options.memory},
      {"request_bytes", service.models.request_bytes()},
      {"ready", ready_line(info)},
      {"notices", notices_json(service, *card)},
  }));
}

HttpResponse describe_properties(Service& service, const HttpHead& head) {
  const auto [served, card] = Chosen(service, head);
  const ModelInfo& model = card->model;
  return answer(Json::object({
      {"default_generation_settings", Json::object({{"n_ctx", card->plan.options.context}})},
      {"total_slots", card->plan.options.streams},
      {"model_alias", served.spec.id},
      {"model_path", model.name},
      {"modalities", Json::object({{"vision", model.has_vision}, {"audio", false}})},
      {"chat_template", model.chat_template},
      {"bos_token", model.bos_token},
      {"eos_token", model.eos_token},
      {"build_info", concat("weir ", version())},
  }));
}

HttpResponse describe_models(Service& service, const HttpHead& head) {
  Json data = Json::array();
  Json for_typesafe = Json::array();
  for (ServedModel& model : service.models.all()) {
    const bool is_decider = service.models.residence().card(model)->model.decider;
    for (const std::string& name : model.spec.names()) {
      data.push(model_json(service, model, name, dialect_of(head)));
      for_typesafe.push(Json::object(
          {{"name", name},
           {"description",
            is_decider ? "A decider" : "A chat model, which decides by its labels' logits"},
           {"release_date", rfc_3339(service.started).substr(0, 10)}}));
    }
  }
  return answer(Json::object({{"object", "list"},
                              {"models", for_typesafe},
                              {"data", data},
                              {"has_more", false},
                              {"first_id", data.items().front()["id"]},
                              {"last_id", data.items().back()["id"]}}));
}

HttpResponse describe_model(Service& service, const HttpHead& head) {
  std::string name = percent_decoded(head.path.substr(std::string_view("/v1/models/").size()));
  // An id that is a path has lost its first slash, as a doubled one.
  for (const ServedModel& model : service.models.all()) {
    if (model.spec.id == '/' + name) name = model.spec.id;
  }
  ServedModel& model = service.models.find(name);
  return answer(model_json(service, model, model.spec.id, dialect_of(head)));
}

}  // namespace weir::server
