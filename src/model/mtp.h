#pragma once

#include <span>

#include "checkpoint/drafter.h"
#include "model/decoder.h"

namespace weir::model {

/// The multi-token prediction head. With h the target's hidden state after its last norm,
///
///   h'_t = norm(Layer(fc · [norm(Embed[x_t]); norm(h_{t-1})]))
///
/// and the target's head reads h'_t to predict x_{t+1}. A further draft takes h' for h. With
/// several streams, h and h' are all of them as the last layer leaves them, and `fc` takes each in
/// turn.
///
/// That row is kept at position t, and position 0 is never seen. So its keys and values depend only
/// on the tokens up to their own position, and lie in the target's pages like any layer's. The last
/// h lies in the target's slot. Whatever the cache shares or saves thus holds the head's state too.
class Mtp {
 public:
  /// The target needs the room in its pages and slots that `measure_footprint` gives.
  Mtp(const checkpoint::DraftHead& drafter, Decoder& target, Precision precision,
      const Observer& observer = {});

  const Weights& weights() const { return weights_; }

  /// What the target must copy out in every step.
  std::span<const Tap> taps() const { return {&tap_, 1}; }

  /// Takes in the target's last step. `kept` are its segments as they were committed.
  void absorb(const Step& step, std::span<const ops::Segment> kept);

  /// Each segment is a sequence's newest token, with the slot of the state before it.
  /// Returns what the head reads, for each.
  ops::Rows begin(const Step& step);

  /// Each segment is the draft that followed, for the first few of those sequences.
  ops::Rows extend(const Step& step);

 private:
  float* saved(int slot) const;
  ops::Rows part(int index, int count) const;
  ops::Rows run(const Step& step);

  const checkpoint::Config config_;
  Decoder& target_;
  ops::Device& device_;
  const Weights weights_;
  const ops::Matrix* const fc_;
  const ops::Norm embedding_norm_;
  const ops::Norm hidden_norm_;
  Stack stack_;
  Joiner pair_;
  const ops::Array<float> hidden_;  ///< h after a step of the target's, and h' after a draft.
  const ops::Array<float> zeros_;
  const Tap tap_;
  Step silent_;
};

}  // namespace weir::model
