// Operations on seeded inputs, which any device can run. The self-check holds a GPU to the
// processor with a few small ones, and the tests with many more.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/device.h"
#include "ops/random_matrix.h"

namespace weir::ops {

struct ConformanceCase {
  std::string name;
  /// For each of its results: the size of the difference, relative to the processor's values.
  double tolerance;
  std::function<std::vector<std::vector<float>>(Device&)> run;
};

/// Empty if the device agrees with its host.
std::string disagreement(const ConformanceCase& test_case, Device& device);

// Unless it is given lengths, a case's tokens are one segment.

/// A matrix of each kind on one input: written, added to, and cut short by two rows.
ConformanceCase projection_case(const std::vector<WeightKind>& kinds, int tokens, int rows,
                                int columns);

/// A product and a feed-forward layer, on segments of these lengths. There is a
/// result for each of the two, for each segment.
ConformanceCase prompt_case(const WeightKind& kind, const std::vector<int>& lengths, int hidden,
                            int width);

ConformanceCase feed_forward_case(const WeightKind& kind, int tokens, int hidden, int width);

struct MixtureShape {
  int hidden;
  int experts;
  int active;
  int width;
  int shared_width;
  bool renormalise = true;
  int resident = 0;  ///< If positive, as in Device::cache_experts, on a GPU.
  bool streamed = false;
};

/// The matrices take their kinds in turn. There is a result for each segment.
ConformanceCase experts_case(std::vector<WeightKind> kinds, const std::vector<int>& lengths,
                             MixtureShape shape);

/// Calls of a mixer, one after another. A segment's `first_row` is among rows that all calls share.
using Calls = std::vector<std::vector<Segment>>;

/// The calls that are listed in `folds` have no output.
ConformanceCase delta_case(DeltaShape shape, const Calls& calls,
                           const std::vector<int>& folds = {});

/// Nearly the same query and key many times over, under slow decay, with two of the values'
/// channels this many times the others.
ConformanceCase repeated_token_case(int tokens, float outlier);

/// `settings` gives the shape and the options. A call's rows are consecutive. There are 1,024
/// pages.
ConformanceCase attention_case(const Attention& settings, int angles, const Calls& calls);

/// A read of four streams, a write back, and a last read that has no gains.
ConformanceCase streams_case(const WeightKind& kind, int tokens, int size, int rank);

/// As `delta_case`, but a call's rows are consecutive. There are four streams.
ConformanceCase ngrams_case(int size, const Calls& calls, const std::vector<int>& folds = {});

/// Draws with every kind of setting.
ConformanceCase sample_case(int vocabulary, int count);

/// gather, copy, normalise, rowwise and convolve.
ConformanceCase rows_case(int rows, int width);

/// Between them, they launch every kernel that a model can use.
std::vector<ConformanceCase> self_check_cases();

}  // namespace weir::ops
