#include "checkpoint/safetensors/ngram_table.h"

#include <algorithm>

#include "checkpoint/damage.h"
#include "weights/views.h"

namespace weir::checkpoint {
namespace {

struct Shard {
  std::string module;
  int rows;
};

/// In the order of their numbers. A table that was never split is its own only shard.
std::vector<Shard> list_shards(const StoredTensors& tensors, const std::string& module) {
  const auto weights = [&](const std::string& name) {
    const StoredTensor* packed = tensors.find(name + ".weight_packed");
    return packed ? packed : tensors.find(name + ".weight");
  };
  std::vector<Shard> shards;
  std::int64_t left = max_table_rows;
  const auto add = [&](const std::string& name) {
    const StoredTensor* tensor = weights(name);
    if (!tensor) return false;
    if (tensor->shape.size() != 2 || tensor->shape[0] < 0 || tensor->shape[0] > left) {
      tensor->refuse_shape("a part of a table");
    }
    left -= tensor->shape[0];
    shards.push_back({name, static_cast<int>(tensor->shape[0])});
    return true;
  };
  if (add(module)) return shards;
  while (add(concat(module, ".shard_", shards.size()))) continue;
  if (shards.empty()) tensors.at(module + ".shard_0.weight");
  return shards;
}

/// Before the download, all are 1.
std::vector<std::uint64_t> read_integers(const StoredTensor& tensor, int count) {
  const Location& start = tensor.of_type("I64").of_shape({count}).start;
  if (start.file->is_remote()) return std::vector<std::uint64_t>(count, 1);
  return start.read<std::uint64_t>(0, count);
}

}  // namespace

std::vector<NgramConfig> read_ngram_configs(const Cursor& text, const StoredTensors& tensors,
                                            const std::string& prefix) {
  std::vector<NgramConfig> tables;
  for (const Cursor& id : text["ple_layer_ids"].items()) {
    const int longest = size_or(text["ngram_size"], max_ngram, 3);
    const int heads = (longest - 1) * size_or(text["heads_per_ngram"], max_heads, 8);
    const int width = size(text["ple_embed_dim"].or_else(text["hidden_size"]), max_width);
    if (heads == 0 || width % heads != 0)
      damaged(heads, " n-gram heads cannot share ", width, " columns");
    const Cursor ends = text["eos_token_id"];
    const Cursor end = ends.is_array() && !ends.items().empty() ? ends.items()[0] : ends;
    NgramConfig table{.layer = size(id, max_layers) - 1,
                      .row_width = width / heads,
                      .taps = size_or(text["ple_conv_kernel_size"], max_ngram, 4),
                      .boundary = static_cast<Token>(end.integer(0, max_context))};

    const std::string at = concat(prefix, "layers.", table.layer, ".ple.ple_embedding.");
    for (const Shard& shard : list_shards(tensors, at + "ngram_embedding"))
      table.rows += shard.rows;
    table.multipliers = read_integers(tensors.at(at + "layer_multipliers"), longest);
    const auto sizes = read_integers(tensors.at(at + "ngram_heads_vocab_sizes"), heads);
    const auto offsets = read_integers(tensors.at(at + "ngram_heads_offsets"), heads);
    table.set_heads(sizes, offsets);
    tables.push_back(std::move(table));
  }
  return tables;
}

Source ngram_table(const StoredTensors& tensors, const Quantisation& quantisation,
                   const std::string& module, int columns) {
  std::vector<Source> parts;
  for (const auto& [name, rows] : list_shards(tensors, module)) {
    if (rows > 0) parts.push_back(linear_weights(tensors, quantisation, name, rows, columns));
  }
  return stacked(std::move(parts));
}

}  // namespace weir::checkpoint
