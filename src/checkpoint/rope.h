// RoPE's frequencies, and the ways of stretching them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/config.h"

namespace weir::checkpoint {

/// The frequencies that turn `dimensions` of a head, rounded as transformers rounds them in f32.
std::vector<float> rope_frequencies(double theta, int dimensions);

/// `AttentionConfig::rope_axes`. Time, row and column take turns, until the row and the column each
/// have their section's count of frequencies. No `sections` means the family's usual ones.
std::vector<int> interleaved_axes(Family family, std::size_t frequencies,
                                  std::span<const std::int32_t> sections = {});

struct Yarn {
  double factor = 1;
  int original_context = 0;
  // A wave that turns more often than the first in that context is kept, and one that turns less
  // often than the second is slowed by the whole factor.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;         ///< The blend between them starts and ends at whole frequencies.
  std::optional<double> scale;  ///< Of the cosines and sines, if it is not the usual.
};

/// The usual scale for a factor.
double yarn_scale(double factor, double weight = 1);

/// Stretches a config's RoPE, and its context with it.
void stretch(Config& config, const Yarn& yarn);

}  // namespace weir::checkpoint
