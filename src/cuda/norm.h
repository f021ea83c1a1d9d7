#pragma once

#include "cuda/queue.h"

namespace weir::cuda {

/// out = gain · the input after its norm. The kernel takes each of the norm's groups as a row.
inline void normalise(Queue& queue, const ops::Input& input, ops::Rows out, float gain = 1) {
  const int groups = input.norm.groups;
  const auto in_groups = [&](ops::Rows rows) {
    return ops::Rows{rows.data, rows.count * groups, rows.width / groups};
  };
  queue.launch(
      kernel::map_rows, std::int64_t{out.count} * groups,
      {.op = {.in = in_groups(input.x), .norm = input.norm, .out = in_groups(out)}, .gain = gain});
}

}  // namespace weir::cuda
