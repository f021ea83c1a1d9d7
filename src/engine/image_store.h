#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/hash.h"
#include "engine/sequence.h"
#include "model/image_encoder.h"
#include "model/step.h"
#include "ops/device.h"

namespace weir::engine {

/// The embeddings of the images in prefill. An image is encoded when a step first reaches
/// it, so one that the cache covers never is, and sequences that prefill it together share the
/// result.
class ImageStore {
 public:
  /// `encoder` is null if the model has no vision encoder.
  ImageStore(model::ImageEncoder* encoder, ops::Device& device, int width)
      : encoder_(encoder), device_(device), width_(width) {}

  /// What the cache knows a job's prompt by: its tokens, with negative words from each image's
  /// digest in place of those that all images share.
  std::vector<Token> keys(const Job& job) const;

  /// Encodes what the sequence's next `count` tokens need.
  void prepare(const Sequence& sequence, int count);

  /// Where the sequence's images are, with the embeddings of those that are prepared.
  std::vector<model::ImageSpan> spans(const Sequence& sequence) const;

  /// Drops the embeddings that none of the sequences in these queues has yet to prefill.
  template <class... Queues>
  void trim(const Queues&... queues) {
    if (held_.empty()) return;
    Held needed;
    const auto move_all = [&](const auto& queue) {
      for (const auto& sequence : queue) move_needed(*sequence, needed);
    };
    (move_all(queues), ...);
    held_.swap(needed);
  }

 private:
  using Held = std::map<Hash, ops::Array<float>>;

  void move_needed(const Sequence& sequence, Held& needed);

  model::ImageEncoder* encoder_;
  ops::Device& device_;
  const int width_;
  Held held_;
};

}  // namespace weir::engine
