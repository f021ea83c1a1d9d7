#pragma once

#include <span>
#include <vector>

#include "cuda/context.h"

namespace weir::cuda {

/// Sends draws to the device in one copy, and takes their results back in another.
class Sampler {
 public:
  Sampler(Context& context, Scratch& scratch) : context_(context), scratch_(scratch) {}

  void sample(ops::Rows logits, std::span<const ops::SamplingParams> draws,
              std::span<ops::Sample> results);

 private:
  void sample_some(ops::Rows logits, std::span<const ops::SamplingParams> draws,
                   std::span<ops::Sample> results);
  const DeviceSamplingParams* send(ops::Rows logits, std::span<const ops::SamplingParams> draws);

  Context& context_;
  Scratch& scratch_;
  Scratch settings_{context_};
  std::vector<DeviceSamplingParams> draws_;
  std::vector<std::byte> received_;
};

}  // namespace weir::cuda
