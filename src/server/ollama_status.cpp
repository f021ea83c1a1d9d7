#include "server/ollama_status.h"

#include <algorithm>
#include <cmath>

#include "base/option_tables.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

/// The release whose API this follows. Clients ask for one that is recent enough.
constexpr const char* ollama_version = "0.13.0";

std::string tagged(const std::string& name) {
  return name.find(':') == name.npos ? name + ":latest" : name;
}

/// "752.4M" or "4.2B".
std::string parameter_size(std::uint64_t count) {
  const bool is_large = count >= 1'000'000'000;
  return concat(std::round(static_cast<double>(count) / (is_large ? 1e8 : 1e5)) / 10,
                is_large ? 'B' : 'M');
}

/// The type that has the most bytes.
std::string quantization_level(const EngineInfo& plan) {
  std::map<std::string, std::uint64_t> bytes;
  for (const WeightInfo& weight : plan.weights) bytes[weight.type] += weight.bytes;
  return bytes.empty() ? "unknown" : std::ranges::max_element(bytes, {}, [](const auto& each) {
                                       return each.second;
                                     })->first;
}

Json details_json(const Card& card) {
  const ModelInfo& model = card.model;
  const bool is_gguf = model.name.find("gguf") != std::string::npos ||
                       model.name.find("GGUF") != std::string::npos ||
                       model.name.starts_with("ollama:");
  return Json::object({{"parent_model", ""},
                       {"format", is_gguf ? "gguf" : "safetensors"},
                       {"family", model.architecture},
                       {"families", Json::array({model.architecture})},
                       {"parameter_size", parameter_size(model.parameters)},
                       {"quantization_level", quantization_level(card.plan)}});
}

Json capabilities_json(const ModelInfo& model) {
  const bool chats = model.writes() && !model.chat_template.empty();
  const std::pair<const char*, bool> all[] = {{"completion", model.writes()},
                                              {"tools", chats},
                                              {"insert", model.writes() && model.infills},
                                              {"vision", model.has_vision},
                                              {"embedding", model.embedder},
                                              {"thinking", chats && model.thinks}};
  Json some = Json::array();
  for (const auto& [name, has] : all) {
    if (has) some.push(name);
  }
  return some;
}

Json ollama_entry(const std::string& name, const Card& card) {
  const std::string identity = concat(card.model.name, ' ', card.model.parameters);
  return Json::object({{"name", tagged(name)},
                       {"model", tagged(name)},
                       {"size", card.plan.weight_bytes},
                       {"digest", sha256_hex(identity)},
                       {"details", details_json(card)}});
}

/// As the lines of a Modelfile.
std::string parameters_text(const Defaults& defaults) {
  std::string text;
  for_each_sampling_option([&](const OptionInfo& info, auto member) {
    const std::string_view name = info.name;
    if (const auto& value = defaults.sampling.*member) {
      text += concat(name == "repetition_penalty" ? "repeat_penalty" : name, ' ', *value, '\n');
    }
  });
  return text;
}

}  // namespace

HttpResponse list_ollama_models(Service& service, const HttpHead&) {
  Json models = Json::array();
  for (const ServedModel& model : service.models.all()) {
    const auto card = service.models.residence().card(model);
    for (const std::string& name : model.spec.names()) {
      Json entry = ollama_entry(name, *card);
      entry.add("modified_at", rfc_3339(service.started));
      entry.add("capabilities", capabilities_json(card->model));
      models.push(std::move(entry));
    }
  }
  return {.body = Json::object({{"models", models}}).dump()};
}

HttpResponse list_loaded_models(Service& service, const HttpHead&) {
  Json models = Json::array();
  for (ServedModel& model : service.models.all()) {
    const auto [card, is_loaded, time_left, fault] = service.models.residence().status(model);
    if (!is_loaded || time_left.count() <= 0) continue;
    const KeepAlive left = std::min<KeepAlive>(time_left, std::chrono::years(100));
    Json entry = ollama_entry(model.spec.id, *card);
    entry.add("expires_at", rfc_3339(unix_time() + std::llround(left.count())));
    entry.add("size_vram",
              card->plan.options.device == DeviceKind::cuda ? card->plan.weight_bytes : 0);
    entry.add("context_length", card->plan.options.context);
    models.push(std::move(entry));
  }
  return {.body = Json::object({{"models", models}}).dump()};
}

HttpResponse describe_ollama_version(Service&, const HttpHead&) {
  return {.body = Json::object({{"version", ollama_version}, {"weir", version()}}).dump()};
}

Json show_model(const Cursor& body, Service& service) {
  allow(body, {"verbose"});
  const ServedModel& served = service.models.find(either(body["model"], body["name"]).text_or(""));
  const auto card = service.models.residence().card(served);
  const ModelInfo& model = card->model;
  const Json info =
      Json::object({{"general.architecture", model.architecture},
                    {"general.basename", served.spec.id},
                    {"general.parameter_count", model.parameters},
                    {model.architecture + ".context_length", card->plan.options.context},
                    {model.architecture + ".embedding_length", model.width},
                    {model.architecture + ".vocab_size", model.vocabulary}});
  return Json::object({{"modelfile", ""},
                       {"parameters", parameters_text(served.spec.defaults)},
                       {"template", model.chat_template},
                       {"system", served.spec.defaults.system},
                       {"details", details_json(*card)},
                       {"model_info", info},
                       {"capabilities", capabilities_json(model)},
                       {"modified_at", rfc_3339(service.started)}});
}

}  // namespace weir::server
