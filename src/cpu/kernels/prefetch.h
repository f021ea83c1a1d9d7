#pragma once

#include "cpu/formats/codes.h"
#include "cpu/runtime/processor.h"

namespace weir::cpu {

/// Asks for a line of a long stream. Most cores can wait for more lines at once in the L2 cache
/// than in the L1. GCC drops a call that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void prefetch_streamed(const void* line) {
  if (has_deep_l1_queue) {
    __builtin_prefetch(line, 0, 0);
  } else {
    __builtin_prefetch(line, 0, 2);
  }
}

/// Asks for the codes of a panel, in the order of memory, half of 32 columns at a time.
class CodesAhead {
 public:
  [[gnu::always_inline]] CodesAhead(const Panel& panel, Strands strands, unsigned first_half)
      : next_(panel.codes + first_half * (panel.step / 2)),
        distance_(panel.is_braided() ? panel.distance : panel.distance / 2),
        step_(panel.step / 2),
        strands_(strands) {}

  [[gnu::always_inline]] void fetch_half() {
#pragma GCC unroll 5
    for (int strand = 0; strand < strands_.count; ++strand) {
      prefetch_streamed(next_ + strand * distance_);
      if (strands_.slices > 1) prefetch_streamed(next_ + strand * distance_ + line_bytes);
    }
    next_ += step_;
    asm("" : "+r"(next_));  // Or each line gets a pointer of its own, and the registers run out.
  }

 private:
  const std::byte* next_;
  std::size_t distance_;
  std::size_t step_;
  Strands strands_;
};

}  // namespace weir::cpu
