#include "checkpoint/fused.h"

namespace weir::checkpoint {
namespace {

/// Each key head has a run of rows for each of `lengths`, and a matrix has all the heads' rows of
/// one kind, then of the next, from kind `first` on.
FusedPart by_key_head(std::string module, int heads, const std::vector<int>& lengths, int first) {
  int group = 0;
  int before = 0;
  for (int kind = 0; kind < std::ssize(lengths); ++kind) {
    group += lengths[kind];
    if (kind < first) before += lengths[kind];
  }
  return {std::move(module), heads * group, [=](int row) {
            int kind = first;
            int start = before;
            for (; row >= heads * lengths[kind]; start += lengths[kind++])
              row -= heads * lengths[kind];
            return row / lengths[kind] * group + start + row % lengths[kind];
          }};
}

}  // namespace

std::optional<FusedPart> fused_part(const Config& config, const TensorSpec& spec) {
  const std::string parent = spec.name.substr(0, spec.name.rfind('.') + 1);
  const std::string_view own = std::string_view(spec.name).substr(parent.size());
  if (parent.ends_with(".indexer.") && spec.is_matrix()) {
    const IndexerConfig& indexer = config.attention.indexer;
    const int queries = indexer.heads * indexer.head_size;
    return FusedPart{parent + "index_qk_proj", queries + indexer.head_size,
                     [first = own == "k_proj" ? queries : 0](int row) { return first + row; }};
  }
  if (config.family != Family::qwen3_next || !own.starts_with("in_proj_")) return std::nullopt;
  const DeltaConfig& delta = config.delta;
  const int group = delta.value_heads / delta.key_heads;
  if (own == "in_proj_a" || own == "in_proj_b") {
    return by_key_head(parent + "in_proj_ba", delta.key_heads, {group, group}, own == "in_proj_a");
  }
  const int values = group * delta.value_size;
  return by_key_head(parent + "in_proj_qkvz", delta.key_heads,
                     {delta.key_size, delta.key_size, values, values}, own == "in_proj_z" ? 3 : 0);
}

}  // namespace weir::checkpoint
