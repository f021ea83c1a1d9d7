#pragma once

#include "checkpoint/checkpoint.h"
#include "weir/request.h"

namespace weir::api {

/// The checkpoint's own sampling settings, and behind them those that its makers recommend.
class SamplingDefaults {
 public:
  SamplingDefaults(const checkpoint::Config& config, const checkpoint::TextAssets& text);

  /// Fills in what `asked` leaves unset, but for the seed.
  Sampling complete(Sampling asked, bool thinking) const;

 private:
  Sampling checkpoint_;
  Sampling thinking_;
  Sampling answering_;
};

}  // namespace weir::api
