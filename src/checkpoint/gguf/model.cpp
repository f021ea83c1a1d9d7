#include "checkpoint/gguf/model.h"

#include <algorithm>
#include <set>

#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "checkpoint/gguf/companions.h"
#include "checkpoint/gguf/hadamard.h"
#include "checkpoint/gguf/metadata.h"
#include "checkpoint/gguf/names.h"
#include "checkpoint/gguf/vision_encoder.h"

namespace weir::checkpoint::gguf {
namespace {

namespace fs = std::filesystem;

// A file of no tensors. Its fields on the model mean nothing, whatever architecture they name.
class VocabularyOnly : public Checkpoint {
 public:
  explicit VocabularyOnly(const Contents& contents)
      : text_(read_text(contents, max_width)),
        config_{.vocabulary = static_cast<int>(contents["tokenizer.ggml.tokens"].count),
                .context = max_context} {}

  const Config& config() const override { return config_; }
  TextAssets text() const override { return text_; }
  Source matrix(std::string_view) const override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    fail(ErrorKind::bad_model, "this GGUF holds only a vocabulary; name a whole model's file");
  }

  TextAssets text_;
  Config config_;
};

// Finds the config's tensors among those of the file.
class Weights {
 public:
  Weights(const Contents& contents, const Config& config)
      : contents_(contents), config_(config), hadamard_(contents, config) {}

  Source find(const TensorSpec& spec) {
    Slice slice = locate(config_, spec, std::bind_front(&Weights::has, this));
    // A norm of several streams may have a row for each.
    const Shape by_stream{config_.residual.streams, config_.hidden};
    if (spec.role == Role::norm && spec.columns == config_.residual_width() && has(slice.name()) &&
        contents_.tensors.at(slice.name()).shape == by_stream) {
      slice.shape = by_stream;
    }
    const Source source = slice.pick(hadamard_.apply(slice.name(), open(slice, spec.expert)));
    return slice.lacks_one ? transformed(source, [](float weight) { return 1 + weight; }) : source;
  }

  // Llama 3's RoPE scaling comes as a divisor for each frequency.
  void scale_rope(std::vector<float>& frequencies) {
    if (!has("rope_freqs.weight")) return;
    const int count = static_cast<int>(frequencies.size());
    const std::vector<float> divisors =
        read_all(*open({.module = "rope_freqs", .shape = {count}, .rows = 1, .columns = count}));
    for (int i = 0; i < count; ++i) frequencies[i] /= divisors[i];
  }

  // A tensor that we would ignore, such as a bias, means a model that we would run wrongly.
  void refuse_leftovers() const {
    for (int layer = 0; layer < std::ssize(config_.layers); ++layer) {
      const std::string prefix = concat("blk.", layer, '.');
      for (auto entry = contents_.tensors.lower_bound(prefix);
           entry != contents_.tensors.end() && entry->first.starts_with(prefix); ++entry) {
        if (!used_.contains(entry->first) && !entry->first.ends_with(".input_scale")) {
          unsupported("models that have the tensor ", quote(entry->first));
        }
      }
    }
  }

 private:
  bool has(const std::string& name) const { return contents_.tensors.contains(name); }

  Source open(const Slice& slice, int expert = -1) {
    const std::string name = slice.name();
    const Tensor& tensor = contents_.at(name, slice.shape);
    used_.insert(name);
    const float factor = slice.suffix == ".weight" ? read_scale(slice.module, expert) : 1;
    return tensor.matrix(name, slice.first_row, slice.rows, slice.columns, factor);
  }

  // A tensor may have one scale beside it, or one for each expert. NVFP4 and FP8 ones do, and keep
  // it when they are quantised again.
  float read_scale(const std::string& module, int expert) {
    const auto found = contents_.tensors.find(module + ".scale");
    if (found == contents_.tensors.end()) return 1;
    const bool each = expert >= 0 && !squeezed(found->second.shape).empty();
    const Source scale =
        open({module, ".scale", {each ? config_.experts.count : 1}, each ? expert + 0U : 0U, 1, 1});
    return found->second.start.file->is_remote() ? 1 : read_all(*scale)[0];
  }

  const Contents& contents_;
  const Config& config_;
  const Hadamard hadamard_;
  std::set<std::string> used_;
};

bool has_mtp(const Contents& contents, const Config& config) {
  return traits(config.family).delta_layers &&
         (contents.tensors.contains(concat("blk.", config.layers.size(), ".nextn.enorm.weight")) ||
          contents.tensors.contains("mtp.fc.weight"));
}

// One that cannot be read is no reason to refuse its neighbour.
bool holds_first_layer(const fs::path& path, ModelFiles& files) try {
  return read_contents(path, files).has_prefix("blk.0.");
} catch (const Error&) {
  return false;
}

// The file of the model's MTP head, or empty.
fs::path mtp_beside(const fs::path& model, ModelFiles& files) {
  for (const fs::path& folder : companion_folders(model)) {
    std::vector<std::string> names;
    for (const fs::path& path : files.list(folder)) names.push_back(path.string());
    if (std::string found = choose_mtp(model.string(), names); !found.empty()) return found;
    std::string found = choose_trailing_mtp(model.string(), names);
    if (!found.empty() && !holds_first_layer(found, files)) return found;
  }
  return {};
}

// Takes the table's tensors into the contents from a file of their own, unless they are there.
void find_table(const fs::path& model, NgramConfig& table, Contents& contents, ModelFiles& files) {
  const std::string name = concat(table_module, ".weight");
  std::int64_t least = 0;
  for (const auto [rows, first_row] : table.heads)
    least = std::max<std::int64_t>(least, std::int64_t{first_row} + rows);
  std::vector<fs::path> candidates;
  for (const fs::path& folder : companion_folders(model)) {
    if (contents.tensors.contains(name) || !candidates.empty()) break;
    std::ranges::copy_if(files.list(folder), std::back_inserter(candidates),
                         [](const fs::path& path) { return is_ngram_table(path.string()); });
  }
  for (const fs::path& path : candidates) {
    Contents part = read_contents(path, files);
    const auto found = part.tensors.find(name);
    // A table is padded by a few rows.
    if (found == part.tensors.end() || found->second.shape[0] < least ||
        found->second.shape[0] > least + 4096)
      continue;
    if (names_another_size(read_name(part), read_name(contents))) continue;
    if (candidates.size() > 1) files.note("the n-gram table is read from ", name_of(path));
    contents.tensors.merge(part.tensors);
    break;
  }
  const auto found = contents.tensors.find(name);
  if (found == contents.tensors.end()) {
    fail(ErrorKind::bad_model, name_of(model),
         " lacks its n-gram table; put the table's GGUF beside it, with 'ple' or ",
         "'ngram' as a word of its name");
  }
  const Shape& shape = found->second.shape;
  if (shape.size() != 2 || shape[0] > max_table_rows || shape[1] < 1 || shape[1] > max_width) {
    damaged("tensor ", quote(name), " has the shape ", describe(shape));
  }
  table.rows = static_cast<int>(shape[0]);
  table.row_width = static_cast<int>(shape[1]);
}

// The header of that file. Throws unless it was made for a model of this shape.
Contents read_mtp(const fs::path& path, const Config& target, ModelFiles& files) {
  Contents contents = read_contents(path, files);
  const Config config = read_config(contents);
  check_same_shape(config, target);
  note_other_name(path, config.name, target, files);
  return contents;
}

}  // namespace

std::optional<DraftHead> open_drafter(const fs::path& path, ModelFiles& files) {
  const Contents contents = read_contents(path, files);
  if (contents.tensors.empty()) return std::nullopt;
  if (contents["general.architecture"].string() != "dflash") {
    const Config config = read_config(contents);
    if (!has_mtp(contents, config) || contents.has_prefix("blk.0.")) return std::nullopt;
    Weights weights(contents, config);
    return make_mtp(config, std::bind_front(&Weights::find, &weights));
  }
  for (const char* name : {"d2t", "markov_w1.weight"}) {
    if (contents.tensors.contains(name)) unsupported("drafters that have the tensor ", quote(name));
  }
  const auto [config, dflash] = read_dflash(contents);
  Weights weights(contents, config);
  DraftHead drafter = make_dflash(config, dflash, std::bind_front(&Weights::find, &weights));
  weights.refuse_leftovers();
  return drafter;
}

std::unique_ptr<Checkpoint> open(const fs::path& path, ModelFiles& files) {
  Contents contents = read_contents(path, files);
  if (contents.tensors.empty()) return std::make_unique<VocabularyOnly>(contents);
  if (contents.has_prefix(table_module) && contents.tensors.size() <= 2) {
    fail(ErrorKind::bad_model, "this GGUF is an n-gram table; name the model's main file");
  }
  Config config = read_config(contents);
  if (std::optional<NgramConfig> table = read_ngram_config(contents)) {
    find_table(path, config.ngrams.emplace_back(*std::move(table)), contents, files);
  }
  if (lacks_block_size(contents)) {
    files.note(
        "the GGUF's 'attention.compress_ratios' are all 0, so the indexer's blocks are taken ",
        "to have 4 tokens, as in the published models");
  }
  // The vocabulary is read again when it is wanted, rather than held for the model's lifetime.
  const auto text = [file = contents.file, rows = config.vocabulary] {
    return read_text(read_part(file), rows);
  };
  Weights weights(contents, config);
  weights.scale_rope(config.attention.rope_frequencies);
  check(config);
  const bool inside = has_mtp(contents, config);
  if (inside && !contents.has_prefix("blk.0.")) not_a_model("an MTP head");
  const fs::path beside =
      inside || !traits(config.family).delta_layers ? "" : mtp_beside(path, files);
  config.mtp = inside || !beside.empty();
  std::optional<Contents> head;
  const auto find = [&](const TensorSpec& spec) {
    if (inside || !spec.name.starts_with("mtp.")) return weights.find(spec);
    if (!head) head = read_mtp(beside, config, files);
    return Weights(*head, config).find(spec);
  };
  auto checkpoint = make_catalogue(config, find, text);
  weights.refuse_leftovers();
  return with_vision(std::move(checkpoint), find_vision(path, contents, config, files));
}

fs::path find_in(const fs::path& folder) {
  std::set<fs::path> models;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.extension() == ".gguf" && !is_gguf_companion(path.string()))
      models.insert(first_part(path));
  }
  if (models.size() > 1) {
    fail(ErrorKind::bad_model, quote(folder.string()), " holds ", models.size(),
         " GGUF models; name one, such as ", name_of(*models.begin()));
  }
  return models.empty() ? fs::path() : *models.begin();
}

}  // namespace weir::checkpoint::gguf
