#include "checkpoint/lora/merge.h"

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/lora/adapter.h"
#include "weights/computed_source.h"
#include "weights/views.h"

namespace weir::checkpoint::lora {
namespace {

/// out += Σ_k factors[k] · rows[k], in the order of k.
void add_rows(std::span<const float> factors, const float* __restrict rows, std::size_t width,
              float* __restrict out) {
  for (; factors.size() >= 4; factors = factors.subspan(4), rows += 4 * width) {
    const float a = factors[0], b = factors[1], c = factors[2], d = factors[3];
    for (std::size_t j = 0; j < width; ++j) {
      out[j] = out[j] + a * rows[j] + b * rows[width + j] + c * rows[2 * width + j] +
               d * rows[3 * width + j];
    }
  }
  for (const float factor : factors) {
    for (std::size_t j = 0; j < width; ++j) out[j] += factor * rows[j];
    rows += width;
  }
}

/// A vector that is a matrix to an adapter, however its source shapes it.
Source as_rows(const Source& vector, int rows) {
  const std::size_t width = vector->size() / rows;
  return std::make_shared<ComputedSource>(
      rows, width, FloatType::f32, [vector, width](int row, std::span<float> out) {
        std::copy_n(&read_all(*vector)[row * width], out.size(), out.begin());
      });
}

Source changed(Source base, const Change& change) {
  if (change.replacement) base = change.replacement;
  if (!change.left) return base;
  if (base->rows() != change.left->rows()) base = as_rows(base, change.left->rows());
  const auto read = [base, change](int first_row, std::span<float> out) {
    const std::size_t width = base->columns();
    const std::size_t rank = change.right->rows();
    const std::vector<float> right = read_all(*change.right);
    std::vector<float> left(out.size() / width * rank);
    change.left->read(first_row, left);
    for (float& factor : left) factor *= change.scale;
    base->read(first_row, out);
    for (std::size_t row = 0; row < out.size() / width; ++row) {
      add_rows(std::span(left).subspan(row * rank, rank), right.data(), width, &out[row * width]);
    }
  };
  return std::make_shared<ComputedSource>(base->rows(), base->columns(), FloatType::f32, read);
}

/// Puts the delta rule's value heads in the model's order, from the other one.
void reorder_heads(const DeltaConfig& delta, std::string_view name, Change& change) {
  const bool is_gate = name.ends_with(".in_proj_a") || name.ends_with(".in_proj_b");
  const int size = is_gate ? 1 : delta.value_size;
  const int first = name.ends_with(".in_proj_qkv") ? 2 * delta.key_heads * delta.key_size : 0;
  std::vector<int> heads(delta.value_heads);
  for (int slot = 0; slot < delta.value_heads; ++slot) {
    const int head = grouped_head(delta, slot);
    heads[delta.tiled_heads ? slot : head] = delta.tiled_heads ? head : slot;
  }
  const auto stored = [=](int at) {
    return at < first ? at : first + heads[(at - first) / size] * size + (at - first) % size;
  };
  if (name.ends_with(".out_proj")) {
    change.right = picked_columns(change.right, change.right->columns(), stored);
  } else {
    change.left = picked_rows(change.left, change.left->rows(), stored);
  }
}

class Merged final : public ChangedCheckpoint {
 public:
  Merged(std::unique_ptr<Checkpoint> inner, Adapter adapter)
      : ChangedCheckpoint(std::move(inner)),
        config_(inner_->config()),
        encoder_(inner_->vision_encoder()),
        changes_(std::move(adapter.changes)) {
    config_.tied_head &= !changes_.contains("embed_tokens") && !changes_.contains("lm_head");
    if (!encoder_.vision) return;
    const auto base = encoder_.vision;
    encoder_.vision =
        std::make_shared<Vision>(base->config(), config_, [&](const ModuleSpec& spec) {
          Module module = (*base)[spec.name];
          module.weights = apply("visual." + spec.name, module.weights);
          return module;
        });
  }

  const Config& config() const override { return config_; }
  FoundVision vision_encoder() const override { return encoder_; }
  Source matrix(std::string_view name) const override { return apply(name, inner_->matrix(name)); }

 private:
  Source apply(std::string_view name, Source base) const {
    const auto found = changes_.find(name);
    return found == changes_.end() ? base : changed(std::move(base), found->second);
  }

  Config config_;
  FoundVision encoder_;
  std::map<std::string, Change, std::less<>> changes_;
};

}  // namespace

std::unique_ptr<Checkpoint> merge(std::unique_ptr<Checkpoint> checkpoint,
                                  const std::filesystem::path& path, float scale,
                                  ModelFiles& files) {
  if (!is_there(path)) {
    fail(ErrorKind::bad_model, "the adapter ", quote(path.string()),
         " does not exist; check the path");
  }
  Config config = checkpoint->config();
  config.tied_head = false;
  std::error_code ignored;  // What cannot be reached fails when it is read.
  const bool is_in_folder = path.extension() == ".safetensors" || path.extension() == ".json";
  Adapter adapter = is_in_folder || std::filesystem::is_directory(path, ignored)
                        ? read_peft(is_in_folder ? path.parent_path() : path, config,
                                    checkpoint->vision().get(), files)
                        : read_gguf(path, config, files);
  if (adapter.changes.empty()) damaged("the adapter ", quote(path.string()), " changes nothing");

  int quantised = 0;
  for (auto& [name, change] : adapter.changes) {
    change.scale *= scale;
    if (name.starts_with("visual.")) continue;
    const Source base = checkpoint->matrix(name);
    quantised += base->coded() || base->rotated();
    if (change.left && adapter.tiled_heads != config.delta.tiled_heads &&
        name.find(".linear_attn.") != name.npos) {
      reorder_heads(config.delta, name, change);
    }
  }
  if (quantised > 0) {
    files.note(
        "the adapter changes ", quantised,
        " quantised matrices, which then take 8 bits a weight unless --quant says otherwise");
  }
  return std::make_unique<Merged>(std::move(checkpoint), std::move(adapter));
}

}  // namespace weir::checkpoint::lora
