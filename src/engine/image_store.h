#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"
#include "engine/sequence.h"
#include "model/image_encoder.h"
#include "model/step.h"
#include "ops/device.h"

namespace weir::engine {

/// The embeddings of the images in prefill. An image is encoded when a chunk is about to reach
/// it, so one that the cache covers never is, and sequences that prefill it together share the
/// result.
class ImageStore {
 public:
  using Clock = std::chrono::steady_clock;
  using Deadline = std::chrono::time_point<Clock, std::chrono::duration<double>>;

  /// `encoder` is null if the model has no vision encoder.
  ImageStore(model::ImageEncoder* encoder, ops::Device& device, int width,
             std::function<Clock::time_point()> clock)
      : encoder_(encoder), device_(device), width_(width), clock_(std::move(clock)) {}

  /// What the cache knows a job's prompt by: its tokens, with negative words from each image's
  /// digest in place of those that all images share.
  std::vector<Token> keys(const Job& job) const;

  /// Encodes what the sequence's next `count` tokens need, until the deadline. Returns whether all
  /// of that is ready. One image is encoded at a time, so it may go on with another sequence's.
  bool prepare(const Sequence& sequence, int count, Deadline deadline);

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
    if (begun_ && !held_.contains(*begun_)) abandon();
  }

 private:
  using Held = std::map<Hash, ops::Array<float>>;

  void begin(const PromptImage& placed, const Hash& name);
  /// Returns whether the image is finished.
  bool encode_until(Deadline deadline);
  void abandon();
  void move_needed(const Sequence& sequence, Held& needed);

  model::ImageEncoder* encoder_;
  ops::Device& device_;
  const int width_;
  const std::function<Clock::time_point()> clock_;
  Held held_;
  std::optional<Hash> begun_;  ///< The one of those that is not finished.
  int band_ = 0;               ///< The patches in its next slice.
  std::chrono::duration<double>
      dearest_{};  ///< The longest that a patch has lately taken in a stage.
};

}  // namespace weir::engine
