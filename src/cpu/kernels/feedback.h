// The inner loop of `weir quantize`. Lanes are rows, so it is one source for every set.
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"

namespace weir::cpu {

template <class Lanes>
class Feedback {
 public:
  static void round_group(const GroupRounding& group) {
    for (int row = 0; row < strip_rows; row += L::width) {
      Floats high = L::splat(0);
      Floats low = L::splat(0);
      for (int k = 0; k < group_columns; ++k) {
        high = L::max(high, L::load(group.targets + k * group.stride + row));
        low = L::min(low, L::load(group.targets + k * group.stride + row));
      }
      const Floats scale = L::load(group.block_scales + row);
      const Floats reach = (high > -low ? high : low) * L::inverse(scale);

      Floats best = L::splat(0);
      Floats least_loss = L::splat(__builtin_huge_valf());
      for (int i = 0; i < group.place_count; ++i) {
        const Floats multiple = L::round(L::clamp(reach / group.places[i], -127, 127));
        const Floats loss = round_with(group, row, multiple * scale);
        best = loss < least_loss ? multiple : best;
        least_loss = L::min(loss, least_loss);
      }
      round_with(group, row, best * scale);
      L::store(group.group_scales + row, L::round_to_ints(best));
    }
  }

 private:
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;

  /// Fills in the codes and errors for this step, and returns what they add to the loss.
  static Floats round_with(const GroupRounding& group, int row, Floats step) {
    Floats targets[group_columns];
    for (int k = 0; k < group_columns; ++k)
      targets[k] = L::load(group.targets + k * group.stride + row);
    const Floats factor = L::inverse(step);
    Floats loss = L::splat(0);
    for (int k = group_columns - 1; k >= 0; --k) {
      const int at = k * strip_rows + row;
      const Floats code = L::round(L::clamp(targets[k] * factor, group.lowest, group.highest));
      const Floats miss = targets[k] - code * step;
      const Floats error = L::load(group.weights + at) - code * step;
      loss = L::fma(miss * group.importance[k], miss, loss);
      L::store(group.codes + at, L::round_to_ints(code));
      L::store(group.errors + at, error);
      const float* coupling = group.coupling + k * group_columns;
      for (int j = k - 1; j >= 0; --j)
        targets[j] = L::fma(L::splat(coupling[j]), error, targets[j]);
    }
    return loss;
  }
};

}  // namespace weir::cpu
