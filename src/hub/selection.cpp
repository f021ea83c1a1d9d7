#include "hub/selection.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.h"
#include "base/decision_formats.h"
#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"

namespace weir::hub {
namespace {

constexpr const char* single_file = "model.safetensors";
constexpr const char* index_file = "model.safetensors.index.json";
constexpr std::array settings_files = {"tokenizer_config.json",  "special_tokens_map.json",
                                       "chat_template.jinja",    "chat_template.json",
                                       "generation_config.json", "preprocessor_config.json",
                                       "processor_config.json"};

/// One GGUF model: "Q8/Qwen-UD-Q8_K_XL-00001-of-00002.gguf" and its second part.
struct Gguf {
  std::string stem;   ///< "Q8/Qwen-UD-Q8_K_XL".
  std::string quant;  ///< "UD-Q8_K_XL", or the stem where two models would share that.
  std::vector<std::string> parts;
  std::size_t expected_parts = 1;
};

/// Takes "-00001-of-00003" off a stem, and returns the number of parts.
std::size_t strip_part_number(std::string_view& stem) {
  constexpr std::string_view shape = "-#####-of-#####";
  const auto fits = [](char c, char want) {
    return want == '#' ? c >= '0' && c <= '9' : c == want;
  };
  if (stem.size() < shape.size() ||
      !std::ranges::equal(stem.substr(stem.size() - shape.size()), shape, fits)) {
    return 1;
  }
  std::size_t count = 0;
  std::from_chars(stem.end() - 5, stem.end(), count);
  stem.remove_suffix(shape.size());
  return count;
}

std::string last_word(std::string_view stem) {
  const std::size_t start = stem.find_last_of("-./") + 1;
  const bool dynamic = stem.substr(0, start).ends_with("UD-");  // Unsloth's mixed quantisations.
  return std::string(stem.substr(dynamic ? start - 3 : start));
}

std::vector<Gguf> gguf_models(const Listing& listing) {
  std::map<std::pair<std::string, std::size_t>, std::vector<std::string>> groups;
  for (const auto& [path, file] : listing) {
    if (!path.ends_with(".gguf") || is_gguf_companion(path)) continue;
    std::string_view stem = std::string_view(path).substr(0, path.rfind('.'));
    const std::size_t count = strip_part_number(stem);
    groups[{std::string(stem), count}].push_back(path);
  }
  std::vector<Gguf> models;
  std::map<std::string, int> uses;
  for (auto& [key, parts] : groups) {
    // Some publishers offer one model both whole and split. The whole one sorts first.
    if (!models.empty() && models.back().stem == key.first) continue;
    models.push_back({key.first, last_word(key.first), std::move(parts), key.second});
    ++uses[lower_case(models.back().quant)];
  }
  for (Gguf& model : models) {
    if (uses[lower_case(model.quant)] > 1) model.quant = model.stem;
  }
  return models;
}

/// The model with that very quant or file name, else the only one whose name ends that way.
const Gguf* find_gguf(const std::vector<Gguf>& models, std::string_view quant) {
  const std::string wanted = lower_case(quant);
  std::vector<const Gguf*> near;
  for (const Gguf& model : models) {
    const std::string stem = lower_case(model.stem);
    if (lower_case(model.quant) == wanted || stem == wanted ||
        lower_case(model.parts[0]) == wanted) {
      return &model;
    }
    if (stem.ends_with('-' + wanted) || stem.ends_with('.' + wanted)) near.push_back(&model);
  }
  return near.size() == 1 ? near[0] : nullptr;
}

/// One vision tower for a model's file: from its own folder or else the top one, and the first by
/// name, which puts BF16 before F16 and Q8_0.
std::vector<std::string> select_tower(const Listing& listing, std::string_view model) {
  const auto folder_of = [](std::string_view path) { return path.substr(0, path.rfind('/') + 1); };
  for (const std::string_view folder : {folder_of(model), std::string_view()}) {
    for (const auto& [path, file] : listing) {
      if (folder_of(path) == folder && path.ends_with(".gguf") &&
          path.find("mmproj", folder.size()) != path.npos) {
        return {path};
      }
    }
  }
  return {};
}

Selection select_gguf(const Id& id, const Listing& listing) {
  // A drafter is no model, and is had only by its whole name.
  if (id.quant.ends_with(".gguf") && is_gguf_companion(id.quant) && listing.contains(id.quant)) {
    return {.essential = {id.quant}, .entry = id.quant};
  }
  const std::vector<Gguf> models = gguf_models(listing);
  if (models.empty() && has_safetensors(listing)) {
    fail(ErrorKind::bad_model, quote(id.repo), " holds safetensors and no GGUF file; leave out ",
         quote(':' + id.quant), ", and choose a precision with --quant");
  }
  if (models.empty()) {
    fail(ErrorKind::bad_model, quote(id.repo),
         " holds neither a config.json with safetensors nor a GGUF model; check the name");
  }
  const Gguf* model = id.quant.empty() && models.size() == 1
                          ? models.data()
                          : find_gguf(models, id.quant.empty() ? "Q4_K_M" : id.quant);
  if (model == nullptr) {
    fail(ErrorKind::bad_model, quote(id.repo),
         id.quant.empty() ? " holds several models" : " has no single match for " + quote(id.quant),
         "; name one as ", id.repo, ":QUANT, from ", quote_all(gguf_quants(listing)));
  }
  if (model->parts.size() != model->expected_parts) {
    fail(ErrorKind::bad_model, quote(id.repo), " holds ", model->parts.size(), " of the ",
         model->expected_parts, " parts of ", quote(model->stem), "; choose another quantisation");
  }
  return {.essential = model->parts,
          .settings = select_tower(listing, model->parts[0]),
          .entry = model->parts[0]};
}

bool wants_gguf(const Id& id, const Listing& listing) {
  return !id.quant.empty() || !has_safetensors(listing);
}

}  // namespace

Selection select_files(const Id& id, const Listing& listing) {
  refuse_other_deciders([&](const char* name) { return listing.contains(name); });
  if (wants_gguf(id, listing)) return select_gguf(id, listing);
  Selection selection;
  const char* weights = listing.contains(index_file) ? index_file : single_file;
  for (const char* name :
       {"config.json", "tokenizer.json", decision_config_file, readout_file, weights}) {
    if (listing.contains(name)) selection.essential.emplace_back(name);
  }
  for (const char* name : settings_files) {
    if (listing.contains(name)) selection.settings.emplace_back(name);
  }
  for (const char* name : manifest_files) {
    if (listing.contains(readout_file) && listing.contains(name))
      selection.settings.emplace_back(name);
  }
  return selection;
}

std::vector<std::string> select_shards(const Id& id, const Listing& listing,
                                       const std::filesystem::path& snapshot) {
  if (wants_gguf(id, listing) || !listing.contains(index_file)) return {};
  const auto shards = parse_shard_names(read_text_file(snapshot / index_file));
  const auto absent = std::ranges::find_if(shards, [&](const std::string& name) {
    return !name.ends_with(".safetensors") || !listing.contains(name);
  });
  if (!shards.empty() && absent == shards.end()) return {shards.begin(), shards.end()};
  // Converters often leave their source's index behind.
  if (listing.contains(single_file)) return {single_file};
  fail(ErrorKind::bad_model, "the index of ", quote(id.repo), " names ",
       shards.empty() ? "no weights" : quote(*absent) + ", which is not among its weights",
       "; choose another copy of the model");
}

std::vector<std::string> gguf_quants(const Listing& listing) {
  std::vector<std::string> quants;
  for (Gguf& model : gguf_models(listing)) quants.push_back(std::move(model.quant));
  return quants;
}

bool has_safetensors(const Listing& listing) {
  return listing.contains("config.json") &&
         (listing.contains(single_file) || listing.contains(index_file));
}

std::string quote_all(const std::vector<std::string>& names) {
  std::string out;
  for (const std::string& name : names) out += concat(out.empty() ? "" : ", ", quote(name));
  return out;
}

}  // namespace weir::hub
