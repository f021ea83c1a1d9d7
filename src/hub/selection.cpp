#include "hub/selection.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "checkpoint/decision_formats.h"
#include "checkpoint/file_names.h"
#include "os/file.h"

namespace weir::hub {
namespace {

constexpr const char* single_file = "model.safetensors";
constexpr const char* index_file = "model.safetensors.index.json";
constexpr std::array optional_files = {"special_tokens_map.json",  "generation_config.json",
                                       "preprocessor_config.json", "processor_config.json",
                                       "quantize_config.json",     "modules.json",
                                       "embedding_config.json"};

/// One GGUF model: "Q8/Qwen-UD-Q8_K_XL-00001-of-00002.gguf" and its second part.
struct Gguf {
  GgufName name;
  std::vector<std::string> parts;
  std::string label;  ///< "UD-Q8_K_XL", with as much more of the stem as tells it from the others.
};

/// Whether it is "NAME-mtp.gguf", and far too small to be a whole model.
bool is_trailing_mtp(const Listing& listing, const std::string& head) {
  return lower_case(head).ends_with("-mtp.gguf") &&
         std::ranges::any_of(listing, [&](const auto& entry) {
           return entry.second.size > 2 * listing.at(head).size &&
                  !choose_trailing_mtp(entry.first, {head}).empty();
         });
}

std::vector<Gguf> gguf_models(const Listing& listing) {
  std::map<std::pair<std::string, int>, std::vector<std::string>> groups;
  for (const auto& [path, file] : listing) {
    if (!path.ends_with(".gguf") || is_gguf_companion(path) || is_trailing_mtp(listing, path))
      continue;
    const GgufName name(path);
    groups[{name.stem, name.parts}].push_back(path);
  }
  std::vector<Gguf> models;
  for (auto& [key, parts] : groups) {
    // Some publishers offer one model both whole and split. The whole one sorts first.
    if (!models.empty() && models.back().name.stem == key.first) continue;
    const GgufName name(parts[0]);
    models.push_back({name, std::move(parts), name.quant()});
  }
  for (const bool whole_stem : {false, true}) {
    std::map<std::string, int> uses;
    for (const Gguf& model : models) ++uses[lower_case(model.label)];
    for (auto& [name, parts, label] : models) {
      if (uses[lower_case(label)] > 1)
        label = name.stem.substr(whole_stem ? 0 : name.quant_start());
    }
  }
  return models;
}

/// The models with that very label or file name. Failing those, the ones whose name ends so, and
/// then the ones that have it as a word or a folder.
std::vector<const Gguf*> match_gguf(const std::vector<Gguf>& models, std::string_view quant) {
  const std::string wanted = lower_case(quant);
  const auto as_words = [](std::string text) {
    std::ranges::replace_if(
        text, [](char letter) { return letter == '.' || letter == '/'; }, '-');
    return concat('-', text, '-');
  };
  std::array<std::vector<const Gguf*>, 3> tiers;
  for (const Gguf& model : models) {
    const std::string stem = lower_case(model.name.stem);
    if (lower_case(model.label) == wanted || stem == GgufName(wanted).stem)
      tiers[0].push_back(&model);
    if (as_words(stem).ends_with(as_words(GgufName(wanted).stem))) tiers[1].push_back(&model);
    if (as_words(stem).find(as_words(wanted)) != stem.npos) tiers[2].push_back(&model);
  }
  return !tiers[0].empty() ? tiers[0] : !tiers[1].empty() ? tiers[1] : tiers[2];
}

/// With no choice made: the only model, else llama.cpp's choices.
std::vector<const Gguf*> default_gguf(const std::vector<Gguf>& models) {
  if (models.size() == 1) return {models.data()};
  const std::vector<const Gguf*> usual = match_gguf(models, "Q4_K_M");
  return usual.empty() ? match_gguf(models, "Q8_0") : usual;
}

/// A vision encoder, an MTP head and an n-gram table for a model's file, each from its own folder
/// or else the top one. The vision encoder is the first by name, which puts BF16 before F16 and
/// Q8_0. The table is the smallest.
std::vector<std::string> select_companions(const Listing& listing, std::string_view model) {
  const auto folder_of = [](std::string_view path) { return path.substr(0, path.rfind('/') + 1); };
  std::string encoder;
  std::string head;
  std::string table;
  for (const std::string_view folder : {folder_of(model), std::string_view()}) {
    std::vector<std::string> paths;
    for (const auto& [path, file] : listing) {
      if (folder_of(path) != folder) continue;
      paths.push_back(path);
      if (encoder.empty() && is_mmproj(path)) encoder = path;
    }
    if (head.empty()) head = choose_mtp(model, paths);
    if (const std::string other = choose_trailing_mtp(model, paths);
        head.empty() && is_trailing_mtp(listing, other)) {
      head = other;
    }
    std::erase_if(paths, [](const std::string& path) { return !is_ngram_table(path); });
    if (table.empty() && !paths.empty()) {
      table = std::ranges::min(paths, {},
                               [&](const std::string& path) { return listing.at(path).size; });
    }
  }
  std::vector companions{encoder, head, table};
  std::erase(companions, "");
  return companions;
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
  const auto matches = id.quant.empty() ? default_gguf(models) : match_gguf(models, id.quant);
  if (matches.size() != 1) {
    fail(ErrorKind::bad_model, quote(id.repo),
         id.quant.empty() ? " holds several models" : " has no single match for " + quote(id.quant),
         "; name one as ", id.repo, ":QUANT, from ", quote_all(gguf_quants(listing)));
  }
  const auto& [name, parts, label] = *matches[0];
  if (std::ssize(parts) != std::max(name.parts, 1)) {
    fail(ErrorKind::bad_model, quote(id.repo), " holds ", parts.size(), " of the ", name.parts,
         " parts of ", quote(name.stem), "; choose another quantisation");
  }
  return {.essential = parts, .optional = select_companions(listing, parts[0]), .entry = parts[0]};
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
  const char* chat_template =
      listing.contains("chat_template.jinja") ? "chat_template.jinja" : "chat_template.json";
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json", chat_template,
                           decision_config_file, readout_file, weights}) {
    if (listing.contains(name)) selection.essential.emplace_back(name);
  }
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                           "chat_template.jinja"}) {
    const std::string path = concat(plain_tokenizer_folder, '/', name);
    if (listing.contains(path)) selection.essential.push_back(path);
  }
  for (const char* name : optional_files) {
    if (listing.contains(name)) selection.optional.emplace_back(name);
  }
  for (const auto& [path, file] : listing) {
    if (is_side_shard(path) && path.find('/') == path.npos) selection.optional.push_back(path);
    // Without these, the weights would run, and give wrong results.
    if (path.ends_with("_Pooling/config.json") || path == "hadamard_packing.json")
      selection.essential.push_back(path);
  }
  for (const char* name : manifest_files) {
    if (listing.contains(readout_file) && listing.contains(name))
      selection.optional.emplace_back(name);
  }
  return selection;
}

std::vector<std::string> select_shards(const Id& id, const Listing& listing,
                                       const std::filesystem::path& snapshot) {
  if (wants_gguf(id, listing) || !listing.contains(index_file)) return {};
  auto shards = parse_shard_names(read_text_file(snapshot / index_file));
  std::erase_if(shards, [&](const std::string& name) {
    return is_side_shard(name) && !listing.contains(name);
  });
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

bool holds_weights(std::string_view path) {
  return (path.ends_with(".gguf") || path.ends_with(".safetensors")) && path != readout_file;
}

std::vector<std::string> gguf_quants(const Listing& listing) {
  std::vector<std::string> quants;
  for (Gguf& model : gguf_models(listing)) quants.push_back(std::move(model.label));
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
