#include "checkpoint/ollama.h"

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "checkpoint/chatml.h"
#include "checkpoint/damage.h"
#include "checkpoint/gguf/model.h"
#include "checkpoint/lora/merge.h"
#include "checkpoint/safetensors/text_files.h"
#include "checkpoint/vision.h"
#include "os/file.h"
#include "os/paths.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

/// The user's own store, and then those of the system's service.
std::vector<fs::path> ollama_stores() {
  if (const char* chosen = std::getenv("OLLAMA_MODELS"); chosen && *chosen)
    return {expand_home(chosen)};
  return {home_folder() / ".ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama"};
}

/// Each manifest is at manifests/HOST/OWNER/NAME/TAG. Returns those of a store by that path.
std::set<fs::path> list_manifests(const fs::path& store, const ModelFiles& files) {
  std::set<fs::path> paths{store / "manifests"};
  for (int depth = 0; depth < 4; ++depth) {
    std::set<fs::path> inner;
    for (const fs::path& folder : paths) inner.merge(files.list(folder));
    paths = std::move(inner);
  }
  return paths;
}

/// As Ollama lists it, but for the host.
std::string listed_name(const fs::path& manifest) {
  const fs::path model = manifest.parent_path();
  const std::string owner = model.parent_path().filename().string();
  return concat(owner == "library" ? "" : owner + '/', model.filename().string(), ':',
                manifest.filename().string());
}

/// The store, and the manifest in it.
std::pair<fs::path, fs::path> find_manifest(std::string_view name, const ModelFiles& files) {
  std::string wanted = lower_case(name);
  if (wanted.find(':', wanted.rfind('/') + 1) == wanted.npos) wanted += ":latest";
  const std::vector<fs::path> stores = ollama_stores();
  std::string known;
  for (const fs::path& store : stores) {
    for (const fs::path& manifest : list_manifests(store, files)) {
      const std::string path = lower_case(
          concat(manifest.parent_path().generic_string(), ':', manifest.filename().string()));
      const bool has_owner = wanted.find('/') != wanted.npos;
      if (path.ends_with((has_owner ? "/" : "/library/") + wanted)) return {store, manifest};
      known += concat(known.empty() ? "" : ", ", quote(listed_name(manifest)));
    }
  }
  if (known.empty()) {
    fail(ErrorKind::bad_model, "no Ollama model can be read in ", quote(stores[0].string()),
         "; set OLLAMA_MODELS to the store's folder, and check its permissions");
  }
  fail(ErrorKind::bad_model, "Ollama's store has no ", quote(name),
       "; pull it there, or choose from ", known);
}

fs::path blob_of(const fs::path& store, const Cursor& layer) {
  const std::string& digest = layer["digest"].text();
  constexpr std::string_view kind = "sha256:";
  if (!digest.starts_with(kind) ||
      digest.find_first_not_of("0123456789abcdef", kind.size()) != digest.npos) {
    damaged("Ollama's manifest names the blob ", quote(digest));
  }
  return store / "blobs" / concat("sha256-", digest.substr(kind.size()));
}

using Blobs = std::map<std::string, std::vector<fs::path>>;  ///< By the end of their media type.

class OllamaModel final : public ChangedCheckpoint {
 public:
  OllamaModel(std::unique_ptr<Checkpoint> inner, Blobs blobs, ModelFiles& files)
      : ChangedCheckpoint(std::move(inner)) {
    for (const fs::path& path : blobs["params"]) read_parameters(read_json(path));
    for (const fs::path& path : blobs["system"]) preface_ = {{"system", read_text_file(path)}};
    for (const fs::path& path : blobs["messages"])
      std::ranges::move(read_messages(read_json_array(path)), std::back_inserter(preface_));
    lacks_template_ = traits(config().family).chatml_ends && !inner_->text().chat_template;
    if (lacks_template_) {
      files.note("the model's GGUF has no chat template, so it gets plain ChatML");
    }
  }

  TextAssets text() const override {
    TextAssets text = inner_->text();
    if (sampling_) text.sampling = *sampling_;
    text.preface = preface_;
    text.stop = stop_;
    if (lacks_template_) {
      text.chat_template = chatml_template(
          R"({%- if enable_thinking is defined -%}{{- '<think>\n' if enable_thinking else '<think>\n\n</think>\n\n' -}}{%- endif -%})");
    }
    return text;
  }

 private:
  void read_parameters(const Cursor& settings) {
    sampling_ = read_sampling(settings);
    if (settings["repeat_penalty"])
      sampling_->repetition_penalty = settings["repeat_penalty"].number();
    stop_ = read_stop_strings(settings["stop"]);
    // Ollama lists the tokens that end a turn here. Those end a reply in any case.
    std::erase_if(stop_, [](const std::string& stop) { return stop.starts_with("<|"); });
  }

  std::optional<Sampling> sampling_;
  std::vector<Message> preface_;
  std::vector<std::string> stop_;
  bool lacks_template_ = false;
};

}  // namespace

std::unique_ptr<Checkpoint> open_ollama(std::string_view name, ModelFiles& files) {
  const auto [store, manifest] = find_manifest(name, files);
  Blobs blobs;
  for (const Cursor& layer : read_json(manifest)["layers"].items()) {
    const std::string& type = layer["mediaType"].text();
    blobs[type.substr(type.rfind('.') + 1)].push_back(blob_of(store, layer));
  }
  if (blobs["model"].size() != 1) {
    unsupported("Ollama's models that are not one GGUF, such as those for MLX and for its cloud");
  }
  std::unique_ptr<Checkpoint> model = gguf::open(blobs["model"][0], files);
  for (const fs::path& projector : blobs["projector"]) {
    FoundVision encoder =
        try_vision([&] { return open_mmproj(projector, model->config(), files); });
    model = with_vision(std::move(model), std::move(encoder));
  }
  for (const fs::path& adapter : blobs["adapter"])
    model = lora::merge(std::move(model), adapter, 1, files);
  return std::make_unique<OllamaModel>(std::move(model), std::move(blobs), files);
}

}  // namespace weir::checkpoint
