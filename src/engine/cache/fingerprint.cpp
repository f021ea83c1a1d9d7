#include "engine/cache/fingerprint.h"

#include <vector>

#include "base/integers.h"
#include "checkpoint/catalogue.h"

namespace weir::engine {
namespace {

class Digest {
 public:
  explicit Digest(ops::Device& device) : device_(device) {}

  const Hash& value() const { return value_; }

  void add_host(std::span<const std::byte> memory) { value_ = hash(value_, memory); }
  void add_host(std::span<const float> values) { add_host(std::as_bytes(values)); }

  void add_device(std::span<const std::byte> memory) { device_.read_memory(memory, add_); }
  void add_matrix(const ops::Matrix& matrix) { device_.read_contents(matrix, add_); }

 private:
  ops::Device& device_;
  const ops::Device::Reader add_ = [this](std::span<const std::byte> piece) { add_host(piece); };
  Hash value_ = {};
};

void add_weights(Digest& digest, const model::Weights& weights) {
  for (const auto& matrix : weights.matrices) digest.add_matrix(*matrix);
  for (const ops::Array<float>& vector : weights.vectors) {
    digest.add_device(std::as_bytes(std::span(vector.data(), vector.size)));
  }
  if (!weights.embed_tokens) return;
  checkpoint::for_each_band(*weights.embed_tokens, [&](int, std::span<const float> values) {
    digest.add_host(values);
    return true;
  });
}

/// A table is far too large to read. Training or rounding it changes nearly every row.
void add_tables(Digest& digest, const model::Decoder& decoder) {
  constexpr int sampled_rows = 1024;
  for (const checkpoint::NgramConfig& config : decoder.config().ngrams) {
    const MatrixSource& table = *decoder.weights().tables.at(config.layer);
    std::vector<float> row(table.columns());
    for (int at = 0; at < table.rows();
         at += std::min(divide_up(table.rows(), sampled_rows), table.rows() - at)) {
      table.read(at, row);
      digest.add_host(row);
    }
    digest.add_host(std::as_bytes(std::span(&config.boundary, 1)));
  }
}

void add_trial(Digest& digest, model::Decoder& decoder) {
  const ops::Store stores[] = {decoder.pages(), decoder.slots()};
  for (const ops::Store& store : stores) {
    decoder.device().upload(std::vector<std::byte>(store.stride), store.base);
  }
  // Two at a time, which is what the smallest chunk has rows for.
  const std::vector<Token> tokens{decoder.config().vocabulary / 2, decoder.config().vocabulary / 3};
  for (int round = 0; round < 2; ++round) {
    model::Step step;
    step.add(tokens,
             {.position = 2 * round, .state_from = round == 0 ? ops::no_slot : 0, .state_to = 0},
             std::vector{0});
    decoder.forward(step);
  }
  for (const ops::Store& store : stores) {
    digest.add_device({store.base, store.stride});
    decoder.device().discard(store.base, store.stride);
  }
}

}  // namespace

Hash fingerprint(model::Decoder& decoder, const model::Weights* draft_head) {
  Digest digest(decoder.device());
  add_weights(digest, decoder.weights());
  if (draft_head) add_weights(digest, *draft_head);
  digest.add_host(decoder.config().attention.rope_frequencies);
  digest.add_host(std::vector{decoder.config().epsilon});
  add_tables(digest, decoder);
  // The trial is too short to meet the budget.
  if (const int& budget = decoder.config().attention.indexer.budget; budget > 0) {
    digest.add_host(std::as_bytes(std::span(&budget, 1)));
  }
  add_trial(digest, decoder);
  return digest.value();
}

}  // namespace weir::engine
