#include "checkpoint/decision.h"

#include <algorithm>
#include <set>
#include <utility>

#include "checkpoint/chatml.h"
#include "checkpoint/damage.h"
#include "checkpoint/decision_formats.h"
#include "checkpoint/json_file.h"
#include "checkpoint/safetensors/container.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

class DeciderCheckpoint final : public ChangedCheckpoint {
 public:
  DeciderCheckpoint(std::unique_ptr<Checkpoint> tensors, DecisionConfig decision)
      : ChangedCheckpoint(std::move(tensors)), decision_(std::move(decision)) {}

  const DecisionConfig* decision() const override { return &decision_; }

  TextAssets text() const override {
    TextAssets text = inner_->text();
    // The frame that deciders are trained on, whatever template their backbone came with.
    text.chat_template = chatml_template(R"({{- '<think>\n\n</think>\n\n' -}})");
    return text;
  }

 private:
  DecisionConfig decision_;
};

/// The index of a setting's value among `known`, of which the first is the default.
int choose(const Cursor& file, const char* key, std::initializer_list<const char*> known) {
  const std::string value = file[key].text_or(*known.begin());
  const auto* found = std::ranges::find(known, value);
  if (found == known.end()) {
    refuse_decision_format(concat("a decider whose '", key, "' is ", quote(value)));
  }
  return static_cast<int>(found - known.begin());
}

DecisionConfig read_decision_config(const Cursor& file) {
  if (const double version = file["format_version"].number_or(1); version != 1) {
    refuse_decision_format(concat(version == 2 ? "pplx-decider v1.2 and v1.3" : "a decider",
                                  " ('format_version' ", version, ')'));
  }
  choose(file, "format_id", {"d3-code-readout-v1"});
  choose(file, "pooling", {"last"});
  if (!file["codes"]) refuse_decision_format("a decider with no 'codes' in its config");

  DecisionConfig config{
      .wording = static_cast<DecisionConfig::Wording>(choose(file, "prompt", {"pplx", "d3"})),
      .temperature = file["temperature"].number(),
      .causal = choose(file, "attention_mode", {"causal", "noncausal_full_attention"}) == 0};
  for (const Cursor& code : file["codes"].items()) config.codes.push_back(code.text());
  for (const Cursor& id : file["token_ids"].items()) {
    config.code_tokens.push_back(static_cast<Token>(id.integer(0, max_width)));
  }
  const std::set distinct(config.codes.begin(), config.codes.end());
  if (distinct.empty() || distinct.size() != config.codes.size() || distinct.contains("")) {
    damaged("the 'codes' of '", decision_config_file, "' are empty or repeat");
  }
  if (file["token_ids"] && config.code_tokens.size() != config.codes.size()) {
    damaged('\'', decision_config_file, "' has ", config.codes.size(), " 'codes', but ",
            config.code_tokens.size(), " 'token_ids'");
  }
  if (!(config.temperature > 0)) {
    damaged("the 'temperature' of '", decision_config_file, "' is ", config.temperature);
  }
  return config;
}

/// Files are listed in `files` or `files_sha256`: as hashes or records by name, or as records.
/// Publishers share no schema, so a file that is none of these gives no entries, and a notice.
std::vector<Manifest::Entry> read_hashes(const fs::path& manifest) try {
  std::vector<Manifest::Entry> entries;
  const auto add = [&](const fs::path& name, const Cursor& entry) {
    const fs::path file = manifest.parent_path() / name;
    const bool is_read = name == name.filename() && name != manifest.filename() &&
                         (name.extension() == ".safetensors" || name.extension() == ".json");
    if (!is_read || !is_there(file)) return;
    if (const Cursor hash = entry.is_string() ? entry : entry["sha256"]) {
      entries.push_back({file, hash.text()});
    }
  };
  const Cursor json = read_json(manifest);
  const Cursor files = json["files_sha256"].or_else(json["files"]).or_else(json);
  if (files.is_array()) {
    for (const Cursor& entry : files.items()) {
      add(entry["path"].or_else(entry["name"]).or_else(entry["file"]).text(), entry);
    }
  } else {
    for (const Cursor& entry : files.members()) add(entry.key(), entry);
  }
  return entries;
} catch (const Error&) {
  return {};
}

Source read_readout(const fs::path& path, std::size_t codes, ModelFiles& files) {
  StoredTensors tensors;
  tensors.add_file(files.open(path));
  if (tensors.find("bias")) refuse_decision_format("a read-out with a bias");
  const StoredTensor* weight = tensors.find("weight");
  if (!weight || weight->shape.size() != 2 || std::cmp_greater(weight->shape[1], max_width)) {
    damaged(name_of(path), " holds no matrix named 'weight'");
  }
  if (std::cmp_not_equal(weight->shape[0], codes)) {
    damaged(name_of(path), " has ", weight->shape[0], " rows, but '", decision_config_file,
            "' has ", codes, " codes");
  }
  return weight->floats(static_cast<int>(codes), static_cast<int>(weight->shape[1]));
}

}  // namespace

std::optional<Decider> read_decider(const fs::path& folder, ModelFiles& files) {
  const auto has = [&](const char* file) { return is_there(folder / file); };
  const auto require = [&](const char* file) {
    if (has(file)) return folder / file;
    fail(ErrorKind::bad_model, quote(folder.string()), " is a decider with no ", file,
         "; download the whole model");
  };
  refuse_other_deciders(has);
  if (!has(decision_config_file) && !has(readout_file)) return std::nullopt;

  DecisionConfig config = read_decision_config(read_json(require(decision_config_file)));
  Source readout = read_readout(require(readout_file), config.codes.size(), files);
  for (const char* name : manifest_files) {
    if (has(name)) config.manifest = {name, read_hashes(folder / name)};
  }
  return Decider{std::move(config), std::move(readout)};
}

std::unique_ptr<Checkpoint> make_decider(Decider decider, Config backbone,
                                         const std::function<Source(const TensorSpec&)>& find,
                                         std::function<TextAssets()> text) {
  if (decider.readout->columns() != backbone.hidden) {
    damaged('\'', readout_file, "' has ", decider.readout->columns(),
            " columns, but the model's 'hidden_size' is ", backbone.hidden);
  }
  if (!decider.config.causal && backbone.attention.indexer.heads > 0) {
    refuse_decision_format("a decider whose sparse attention is not causal");
  }
  backbone.readout = decider.readout->rows();
  backbone.causal = decider.config.causal;
  backbone.mtp = false;
  const auto find_any = [&](const TensorSpec& spec) {
    return spec.role == Role::head ? decider.readout : find(spec);
  };
  return std::make_unique<DeciderCheckpoint>(
      make_catalogue(std::move(backbone), find_any, std::move(text)), std::move(decider.config));
}

std::string nth_code(int index) {
  const std::string last(1, static_cast<char>('A' + index % 26));
  return index < 26 ? last : static_cast<char>('A' + index / 26 - 1) + last;
}

}  // namespace weir::checkpoint
