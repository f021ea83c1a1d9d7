#pragma once

#include "checkpoint/checkpoint.h"
#include "weir/request.h"

namespace weir::checkpoint {

/// The checkpoint's own sampling settings, and behind them those that its makers recommend. A
/// checkpoint's files have room for only one mode's values, so those do not serve another mode.
class SamplingDefaults {
 public:
  SamplingDefaults(const Config& config, const TextAssets& text);

  /// Fills in what `asked` leaves unset, but for the seed.
  Sampling complete(Sampling asked, const Prompt& prompt) const;

 private:
  Sampling checkpoint_;
  Sampling thinking_;
  Sampling answering_;
  Sampling answering_on_images_;
  /// The mode whose recommended values the checkpoint's only repeat, or null if they are its own.
  Sampling SamplingDefaults::*repeated_ = nullptr;
};

}  // namespace weir::checkpoint
