#include "checkpoint/gguf/model.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "checkpoint/gguf/companions.h"
#include "checkpoint/gguf/metadata.h"
#include "checkpoint/gguf/vision_encoder.h"

namespace weir::checkpoint::gguf {
namespace {

namespace fs = std::filesystem;

// Our names, after "layers.N.", and GGUF's, after "blk.N.". The converter has already added 1 to
// the zero-centred norms and turned A_log into the decay.
constexpr std::pair<std::string_view, std::string_view> names[] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.conv1d", "ssm_conv1d"},
    {"linear_attn.decay", "ssm_a"},
    {"linear_attn.dt_bias", "ssm_dt"},
    {"linear_attn.norm", "ssm_norm"},
    {"linear_attn.out_proj", "ssm_out"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    {"gate_proj", "ffn_gate_exps"},
    {"up_proj", "ffn_up_exps"},
    {"down_proj", "ffn_down_exps"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"mtp.fc", "nextn.eh_proj"},
    {"mtp.pre_fc_norm_embedding", "nextn.enorm"},
    {"mtp.pre_fc_norm_hidden", "nextn.hnorm"},
    {"mtp.norm", "nextn.shared_head_norm"},
    {"dflash.fc", "fc"},
    {"dflash.hidden_norm", "enc.output_norm"},
    {"dflash.norm", "output_norm"},
    {"attention_conv.base_kernel", "attn_conv_base"},
    {"attention_conv.kernel_projection", "attn_conv_proj"},
    {"mlp_conv.base_kernel", "ffn_conv_base"},
    {"mlp_conv.kernel_projection", "ffn_conv_proj"},
    {"dflash.candidate_selector.hidden_projection", "selector_hidden"},
    {"dflash.candidate_selector.predecessor_codebook", "selector_predecessor"},
    {"dflash.candidate_selector.successor_codebook", "selector_successor"},
};

std::string_view gguf_name(const TensorSpec& spec) {
  std::string_view name = spec.name;
  if (spec.role == Role::expert) {
    name.remove_prefix(name.rfind('.') + 1);
  } else if (const std::size_t at = name.find("layers."); at != name.npos) {
    name.remove_prefix(name.find('.', name.find('.', at) + 1) + 1);
  }
  return std::ranges::find(names, name, [](const auto& pair) { return pair.first; })->second;
}

// A Llama GGUF pairs the dimensions that RoPE turns together: a head's rows i and i + size / 2 are
// stored at 2i and 2i + 1. These two undo that.
int paired_row(int row, int head_size) {
  const int i = row % head_size;
  return row - i + (2 * i < head_size ? 2 * i : 2 * i - head_size + 1);
}

class UnpairedFloats : public MatrixSource {
 public:
  UnpairedFloats(Source source, int head_size)
      : MatrixSource(source->rows(), source->columns(), source->exact_type()),
        source_(std::move(source)),
        head_size_(head_size) {}

  void read(int first_row, std::span<float> out) const override {
    for (int row = first_row; !out.empty(); ++row, out = out.subspan(columns())) {
      source_->read(paired_row(row, head_size_), out.first(columns()));
    }
  }

 private:
  Source source_;
  int head_size_;
};

class UnpairedCodes : public CodedSource {
 public:
  UnpairedCodes(Source source, int head_size)
      : CodedSource(source->rows(), source->columns(), source->coded()->coding()),
        source_(std::move(source)),
        head_size_(head_size) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    for (int r = 0; r < std::ssize(out); ++r) {
      source_->coded()->read_codes(paired_row(first_row + r, head_size_), out.subspan(r, 1));
    }
  }

  std::optional<CompactForm> compact_form() const override {
    return source_->coded()->compact_form();
  }

  void read_compact(int first_row, std::span<std::byte> out) const override {
    const std::size_t bytes = compact_form().value().row_bytes;
    for (int row = first_row; !out.empty(); ++row, out = out.subspan(bytes)) {
      source_->coded()->read_compact(paired_row(row, head_size_), out.first(bytes));
    }
  }

 private:
  Source source_;
  int head_size_;
};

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
  std::vector<float> vector(std::string_view) const override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    fail(ErrorKind::bad_model, "this GGUF holds only a vocabulary; name a whole model's file");
  }

  TextAssets text_;
  Config config_;
};

// Which rows of which tensor are a matrix.
struct Slice {
  std::string module;
  Shape shape;  // Of the whole tensor.
  std::uint64_t first_row = 0;
  std::string_view suffix = ".weight";
};

// Matrices that read the same input, which a converter may store as one, row after row.
struct Merge {
  struct Part {
    std::string_view name;
    int rows;
  };

  std::string_view whole;
  std::vector<Part> parts;
};

std::vector<Merge> list_merges(const Config& config) {
  const auto& [attention, delta] = std::tie(config.attention, config.delta);
  const int queries = attention.heads * attention.head_size * (attention.gated ? 2 : 1);
  const int keys = attention.kv_heads * attention.head_size;
  const int values = delta.value_heads * delta.value_size;
  const int channels = 2 * delta.key_heads * delta.key_size + values;
  const int width = config.experts.width;
  return {{"attn_qkv", {{"attn_q", queries}, {"attn_k", keys}, {"attn_v", keys}}},
          {"attn_qkv_gate", {{"attn_qkv", channels}, {"attn_gate", values}}},
          {"ssm_beta_alpha", {{"ssm_beta", delta.value_heads}, {"ssm_alpha", delta.value_heads}}},
          {"ffn_gate_up_exps", {{"ffn_gate_exps", width}, {"ffn_up_exps", width}}}};
}

// Finds the config's tensors among those of the file.
class Weights {
 public:
  Weights(const Contents& contents, const Config& config) : contents_(contents), config_(config) {}

  Source find(const TensorSpec& spec) {
    Source source = open(locate(spec), spec.rows, spec.columns, spec.expert);
    if (config_.family != Family::llama ||
        !(spec.name.ends_with("q_proj") || spec.name.ends_with("k_proj"))) {
      return source;
    }
    const int head_size = config_.attention.head_size;
    if (source->coded()) return std::make_shared<UnpairedCodes>(std::move(source), head_size);
    return std::make_shared<UnpairedFloats>(std::move(source), head_size);
  }

  // Llama 3's RoPE scaling comes as a divisor for each frequency.
  void scale_rope(std::vector<float>& frequencies) {
    if (!has("rope_freqs.weight")) return;
    const int count = static_cast<int>(frequencies.size());
    const std::vector<float> divisors = read_all(*open({"rope_freqs", {count}}, 1, count));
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

  Slice locate(const TensorSpec& spec) const {
    const std::string block = spec.layer < 0 ? "" : concat("blk.", spec.layer, '.');
    const std::string_view name = gguf_name(spec);
    Slice slice{concat(block, name), {spec.rows, spec.columns}};

    if (spec.role == Role::convolution) slice.shape = {spec.columns / 4, 4};
    if (spec.role == Role::base_kernel) {
      slice.shape = {2, spec.columns / 2 / config_.hidden, config_.hidden};
    }
    if (spec.role == Role::decay || spec.role == Role::base_kernel) slice.suffix = "";
    if (spec.role == Role::time_bias) slice.suffix = ".bias";
    if (name == "post_attention_norm" && config_.family != Family::qwen3_5) {
      slice.module = block + "ffn_norm";
    }
    if (!has(slice.module + ".weight")) find_merged(block, name, slice);
    if (spec.role == Role::expert) {
      slice.first_row += spec.expert * slice.shape[0];
      slice.shape.insert(slice.shape.begin(), config_.experts.count);
    }
    return slice;
  }

  // Points the slice into a merged tensor, if the block has one with this part.
  void find_merged(const std::string& block, std::string_view name, Slice& slice) const {
    for (const auto& [whole, parts] : merges_) {
      const auto own = std::ranges::find(parts, name, &Merge::Part::name);
      if (own == parts.end() || !has(concat(block, whole, ".weight"))) continue;
      slice.module = concat(block, whole);
      slice.shape[0] = 0;
      for (const Merge::Part& part : parts) {
        if (part.name == name) slice.first_row = slice.shape[0];
        slice.shape[0] += part.rows;
      }
    }
  }

  Source open(const Slice& slice, int rows, int columns, int expert = -1) {
    const std::string name = concat(slice.module, slice.suffix);
    const Tensor& tensor = contents_.at(name, slice.shape);
    used_.insert(name);
    const float factor = slice.suffix == ".weight" ? read_scale(slice.module, expert) : 1;
    return tensor.matrix(name, slice.first_row, rows, columns, factor);
  }

  // A tensor may have one scale beside it, or one for each expert. NVFP4 and FP8 ones do, and keep
  // it when they are quantised again.
  float read_scale(const std::string& module, int expert) {
    const auto found = contents_.tensors.find(module + ".scale");
    if (found == contents_.tensors.end()) return 1;
    const bool each = expert >= 0 && !squeezed(found->second.shape).empty();
    const Slice slice{
        module, {each ? config_.experts.count : 1}, each ? expert + 0U : 0U, ".scale"};
    const Source scale = open(slice, 1, 1);
    return found->second.start.file->is_remote() ? 1 : read_all(*scale)[0];
  }

  const Contents& contents_;
  const Config& config_;
  const std::vector<Merge> merges_ = list_merges(config_);
  std::set<std::string> used_;
};

bool has_mtp(const Contents& contents, const Config& config) {
  return traits(config.family).mtp &&
         contents.tensors.contains(concat("blk.", config.layers.size(), ".nextn.enorm.weight"));
}

// The file of the model's MTP head, or empty.
fs::path mtp_beside(const fs::path& model, const ModelFiles& files) {
  for (const fs::path& folder : companion_folders(model)) {
    const std::set<fs::path> paths = files.list(folder);
    std::string found = choose_mtp(model.native(), {paths.begin(), paths.end()});
    if (!found.empty()) return found;
  }
  return {};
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
  const Contents contents = read_contents(path, files);
  if (contents.tensors.empty()) return std::make_unique<VocabularyOnly>(contents);
  Config config = read_config(contents);
  // The vocabulary is read again when it is wanted, rather than held for the model's lifetime.
  const auto text = [file = contents.file, rows = config.vocabulary] {
    return read_text(read_part(file), rows);
  };
  Weights weights(contents, config);
  weights.scale_rope(config.attention.rope_frequencies);
  check(config);
  const bool inside = has_mtp(contents, config);
  if (inside && !contents.has_prefix("blk.0.")) not_a_model("an MTP head");
  const fs::path beside = inside || !traits(config.family).mtp ? "" : mtp_beside(path, files);
  config.mtp = inside || !beside.empty();
  std::optional<Contents> head;
  const auto find = [&](const TensorSpec& spec) {
    if (inside || !spec.name.starts_with("mtp.")) return weights.find(spec);
    if (!head) head = read_mtp(beside, config, files);
    return Weights(*head, config).find(spec);
  };
  auto checkpoint = make_catalogue(config, find, text);
  weights.refuse_leftovers();
  return with_vision(std::move(checkpoint), find_vision(path, config, files));
}

fs::path find_in(const fs::path& folder) {
  std::set<fs::path> models;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.extension() == ".gguf" && !is_gguf_companion(path.native()))
      models.insert(first_part(path));
  }
  if (models.size() > 1) {
    fail(ErrorKind::bad_model, quote(folder.native()), " holds ", models.size(),
         " GGUF models; name one, such as ", name_of(*models.begin()));
  }
  return models.empty() ? fs::path() : *models.begin();
}

}  // namespace weir::checkpoint::gguf
