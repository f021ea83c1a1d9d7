// Qwen3-Embedding calls itself a causal model, and only sentence-transformers' files say otherwise.
#include "checkpoint/safetensors/purpose.h"

#include <algorithm>

#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

Pooling::Kind pooling_named(std::string_view name) {
  if (name == "lasttoken" || name == "last_token") return Pooling::Kind::last;
  if (name == "mean" || name == "mean_tokens") return Pooling::Kind::mean;
  unsupported("the pooling ", quote(name), ", only the last token and the mean");
}

/// Older versions have a switch for each mode, and join the vectors of all that are on.
Pooling::Kind read_pooling_module(const Cursor& settings) {
  constexpr std::string_view stem = "pooling_mode_";
  if (const Cursor mode = settings["pooling_mode"]; mode.is_string())
    return pooling_named(mode.text());
  std::vector<std::string> modes;
  for (const Cursor& mode : settings["pooling_mode"].items()) modes.push_back(mode.text());
  for (const Cursor& member : settings.members()) {
    if (member.key().starts_with(stem) && member.boolean_or(false))
      modes.push_back(member.key().substr(stem.size()));
  }
  if (modes.size() != 1) unsupported("a pooling of ", modes.size(), " modes, only one");
  return pooling_named(modes[0]);
}

std::optional<Pooling> read_modules(const std::filesystem::path& folder) {
  if (!is_there(folder / "modules.json")) return std::nullopt;
  std::optional<Pooling> pooling;
  for (const Cursor& module : read_json_array(folder / "modules.json").items()) {
    const std::string& type = module["type"].text();
    if (type.ends_with("Pooling")) {
      const auto file = std::filesystem::path(module["path"].text()) / "config.json";
      if (!is_there(folder / file)) {
        fail(ErrorKind::bad_model, "modules.json has the pooling in ", quote(file.string()),
             ", which is not there; download the whole model");
      }
      pooling = {read_pooling_module(read_json(folder / file)), false};
    } else if (pooling && type.ends_with("Normalize")) {
      pooling->normalises = true;
    } else if (!type.ends_with("Transformer") && !type.ends_with("LogitScore")) {
      unsupported("the module ", quote(type), " of modules.json");
    }
  }
  return pooling;
}

std::optional<Pooling> read_pooling(const std::filesystem::path& folder) {
  if (const auto pooling = read_modules(folder)) return pooling;
  const Cursor settings = read_optional_json(folder / "embedding_config.json");
  if (!settings["pooling"]) return std::nullopt;
  return Pooling{pooling_named(settings["pooling"].text()), settings["normalize"].boolean_or(true)};
}

}  // namespace

void read_purpose(const std::filesystem::path& folder, const Cursor& json, Config& config) {
  for (const Cursor& part : {json, json["text_config"]}) {
    if (!part["is_causal"].boolean_or(true) ||
        part["use_bidirectional_attention"].boolean_or(false)) {
      unsupported("an embedder whose attention is not causal");
    }
  }
  const std::vector<Cursor> classes = json["architectures"].items();
  const auto is_a = [&](std::string_view kind) {
    return std::ranges::any_of(classes,
                               [&](const Cursor& name) { return name.text().ends_with(kind); });
  };
  const bool writes = classes.empty() || is_a("CausalLM") || is_a("Generation");
  config.pooling = read_pooling(folder);
  if (config.pooling || (!writes && is_a("Model"))) {
    config.purpose = Purpose::embedding;
  } else if (is_a("Qwen3ForSequenceClassification") && json["id2label"].members().size() == 1) {
    config.purpose = Purpose::ranking;
    config.readout = 1;
  } else if (!writes) {
    unsupported("classifiers other than Qwen3-Reranker (", quote(classes[0].text()), ')');
  }
}

}  // namespace weir::checkpoint
