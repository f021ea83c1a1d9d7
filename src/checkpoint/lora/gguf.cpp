#include <algorithm>
#include <set>

#include "checkpoint/gguf/metadata.h"
#include "checkpoint/gguf/names.h"
#include "checkpoint/lora/adapter.h"

namespace weir::checkpoint::lora {
namespace {

class GgufReader {
 public:
  GgufReader(const gguf::Contents& contents, const Config& config)
      : contents_(contents),
        config_(config),
        alpha_(contents["adapter.lora.alpha"] ? contents["adapter.lora.alpha"].number() : 0) {}

  Change find(const TensorSpec& spec) {
    const gguf::Slice slice =
        gguf::locate(config_, spec, [&](const std::string& name) { return has(name + ".lora_a"); });
    const std::string name = slice.name();
    if (spec.role == Role::norm && has(name)) return {.replacement = open(name, slice.shape, 0, 1)};
    if (!has(name + ".lora_a")) return {};
    if (!has(name + ".lora_b")) damaged("the adapter lacks ", quote(name + ".lora_b"));
    const int rank = static_cast<int>(std::clamp<std::int64_t>(
        contents_.tensors.at(name + ".lora_b").shape.back(), 1, max_head_size));
    const float scale = alpha_ == 0 ? 1 : static_cast<float>(alpha_ / rank);
    if (spec.role == Role::embedding) {
      return {open(name + ".lora_a", {spec.rows, rank}, 0, spec.rows),
              transposed(open(name + ".lora_b", {spec.columns, rank}, 0, spec.columns), 0, rank),
              scale};
    }
    Shape left = slice.shape;
    Shape right = slice.shape;
    left.back() = right[right.size() - 2] = rank;
    return {slice.pick(open(name + ".lora_b", left, slice.first_row, slice.rows)),
            open(name + ".lora_a", right, std::uint64_t{1} * std::max(spec.expert, 0) * rank, rank),
            scale};
  }

  void refuse_leftovers() const {
    for (const auto& [name, tensor] : contents_.tensors) {
      if (!used_.contains(name)) refuse_leftover(name);
    }
  }

 private:
  bool has(const std::string& name) const { return contents_.tensors.contains(name); }

  Source open(const std::string& name, const Shape& shape, std::uint64_t first_row, int rows) {
    const gguf::Tensor& tensor = contents_.tensors.at(name);
    if (gguf::squeezed(tensor.shape) != gguf::squeezed(shape))
      refuse_misfit(name, tensor.shape, shape);
    used_.insert(name);
    return tensor.matrix(name, first_row, rows, static_cast<int>(shape.back()));
  }

  const gguf::Contents& contents_;
  const Config& config_;
  const double alpha_;
  std::set<std::string> used_;
};

}  // namespace

Adapter read_gguf(const std::filesystem::path& path, const Config& config, ModelFiles& files) {
  const gguf::Contents contents = gguf::read_contents(path, files);
  if (!gguf::is_adapter(contents)) {
    fail(ErrorKind::bad_model, name_of(path),
         " is no adapter; give --lora a LoRA's file or folder");
  }
  if (contents["adapter.alora.invocation_tokens"]) unsupported("activated LoRA adapters");
  // Llama's rows are in another order, which no shape would show.
  const std::string architecture = contents["general.architecture"].string();
  if (!contents.tensors.empty() && (architecture == "llama") != (config.family == Family::llama)) {
    refuse_adapter(contents.tensors.begin()->first, "is for the architecture ",
                   quote(architecture));
  }
  GgufReader reader(contents, config);
  Adapter adapter{.tiled_heads =
                      config.family == Family::qwen3_5 || config.family == Family::qwen4};
  for_each_tensor(config, [&](const TensorSpec& spec) {
    const bool is_plain = spec.is_matrix()
                              ? spec.role != Role::table
                              : spec.role == Role::norm || spec.role == Role::injection;
    if (Change change = is_plain ? reader.find(spec) : Change();
        change.left || change.replacement) {
      adapter.changes[spec.name] = std::move(change);
    }
  });
  reader.refuse_leftovers();
  return adapter;
}

}  // namespace weir::checkpoint::lora
