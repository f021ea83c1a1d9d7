#include "engine/image_store.h"

namespace weir::engine {
namespace {

using model::end_of;

/// Tenants share nothing.
Hash name_of(const PromptImage& placed, const Job& job) {
  return hash(placed.image.digest(), std::as_bytes(std::span(job.salt)));
}

}  // namespace

std::vector<Token> ImageStore::keys(const Job& job) const {
  std::vector<Token> keys = job.prompt;
  for (const PromptImage& placed : job.images) {
    // The words begin a token early, so that 62 bits agree before any of the image is reused.
    for (int at = placed.position - 1; at < end_of(placed); ++at) {
      const std::array<std::uint64_t, 3> with{encoder_->identity(), static_cast<std::uint64_t>(at),
                                              static_cast<std::uint64_t>(keys[at])};
      keys[at] =
          ~static_cast<Token>(hash(placed.image.digest(), std::as_bytes(std::span(with)))[0] >> 33);
    }
  }
  return keys;
}

void ImageStore::prepare(const Sequence& sequence, int count) {
  const int first = sequence.lease().computed;
  for (const PromptImage& placed : sequence.job().images) {
    if (end_of(placed) <= first || placed.position >= first + count) continue;
    const Hash name = name_of(placed, sequence.job());
    if (held_.contains(name)) continue;
    const int rows = model::count_tokens(placed.image);
    const auto embeddings = device_.allocate<float>(static_cast<std::size_t>(rows) * width_);
    encoder_->encode(placed.image, {embeddings.data(), rows, width_});
    held_.emplace(name, embeddings);
  }
}

std::vector<model::ImageSpan> ImageStore::spans(const Sequence& sequence) const {
  std::vector<model::ImageSpan> spans;
  for (const PromptImage& placed : sequence.job().images) {
    const bool is_done = end_of(placed) <= sequence.lease().computed;
    const auto found = is_done ? held_.end() : held_.find(name_of(placed, sequence.job()));
    spans.push_back({placed.position, placed.image.height() / model::token_pixels,
                     placed.image.width() / model::token_pixels,
                     found == held_.end() ? nullptr : found->second.data()});
  }
  return spans;
}

void ImageStore::move_needed(const Sequence& sequence, Held& needed) {
  for (const PromptImage& placed : sequence.job().images) {
    if (end_of(placed) > sequence.lease().computed) {
      needed.insert(held_.extract(name_of(placed, sequence.job())));
    }
  }
}

}  // namespace weir::engine
