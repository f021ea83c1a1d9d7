#include "server/status.h"

#include <array>
#include <ctime>

#include "server/routes.h"

namespace weir::server {
namespace {

HttpResponse answer(const Json& json) { return {.body = json.dump()}; }

Json notices_json(const Service& service) {
  Json notices = Json::array();
  for (const std::string& notice : service.notices) notices.push(notice);
  return notices;
}

std::string rfc_3339(std::time_t time) {
  std::tm parts{};
  std::array<char, 32> text;
  return {text.data(),
          std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&time, &parts))};
}

Json model_json(const Service& service, Dialect dialect) {
  const std::string& name = service.engine->model().info().name;
  const int context = service.engine->info().options.context;
  if (dialect == Dialect::anthropic) {
    return Json::object({{"id", name},
                         {"type", "model"},
                         {"display_name", name},
                         {"created_at", rfc_3339(service.started)},
                         {"lifecycle", "active"},
                         {"max_input_tokens", context}});
  }
  return Json::object({{"id", name},
                       {"object", "model"},
                       {"created", service.started},
                       {"owned_by", "weir"},
                       {"max_model_len", context}});
}

}  // namespace

HttpResponse describe_health(const Service& service, const HttpHead& head) {
  if (!service.engine) return {503, Json::object({{"status", "loading"}}).dump()};
  const std::string fault = service.engine->stats().fault;
  // The model's name, its notices and a fault may each hold a path.
  if (!service.guard.has_key(head)) {
    return {fault.empty() ? 200 : 503,
            Json::object({{"status", fault.empty() ? "ready" : "failed"}}).dump()};
  }
  if (!fault.empty()) return {503, Json::object({{"status", "failed"}, {"error", fault}}).dump()};
  return answer(Json::object({{"status", "ready"},
                              {"model", service.engine->model().info().name},
                              {"notices", notices_json(service)}}));
}

HttpResponse describe_metrics(const Service& service, const HttpHead&) {
  const Engine& engine = *service.engine;
  return {.body = service.metrics.render(engine.model().info().name, engine.stats(),
                                         service.in_flight, service.transport.budget().used()),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse describe_version(const Service&, const HttpHead&) {
  return answer(Json::object({{"version", version()}}));
}

HttpResponse describe_tokenizer(const Service& service, const HttpHead&) {
  const ModelInfo& model = service.engine->model().info();
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return answer(Json::object({{"tokenizer_class", "PreTrainedTokenizerFast"},
                              {"bos_token", or_null(model.bos_token)},
                              {"eos_token", or_null(model.eos_token)},
                              {"model_max_length", service.engine->info().options.context},
                              {"chat_template", or_null(model.chat_template)}}));
}

HttpResponse describe_server(const Service& service, const HttpHead&) {
  const ModelInfo& model = service.engine->model().info();
  const EngineInfo& info = service.engine->info();
  const EngineOptions& options = info.options;
  return answer(Json::object({
      // SGLang's names, which its router reads.
      {"version", version()},
      {"model_path", model.name},
      {"served_model_name", model.name},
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
      {"isa", to_string(options.isa)},
      {"threads", options.threads},
      {"weight_bytes", info.weight_bytes},
      {"state_bytes", info.state_bytes},
      {"kv_bytes_per_token", info.kv_bytes_per_token},
      {"cache_size", options.cache_size},
      {"request_bytes", info.request_bytes},
      {"ready", ready_line(info)},
      {"notices", notices_json(service)},
  }));
}

HttpResponse describe_models(const Service& service, const HttpHead& head) {
  const Json model = model_json(service, dialect_of(head));
  const ModelInfo& info = service.engine->model().info();
  const Json for_typesafe = Json::object(
      {{"name", info.name},
       {"description",
        info.decider ? "A decider" : "A chat model, which decides by its labels' logits"},
       {"release_date", rfc_3339(service.started).substr(0, 10)}});
  return answer(Json::object({{"object", "list"},
                              {"models", Json::array({for_typesafe})},
                              {"data", Json::array({model})},
                              {"has_more", false},
                              {"first_id", *model.find("id")},
                              {"last_id", *model.find("id")}}));
}

HttpResponse describe_model(const Service& service, const HttpHead& head) {
  return answer(model_json(service, dialect_of(head)));
}

}  // namespace weir::server
