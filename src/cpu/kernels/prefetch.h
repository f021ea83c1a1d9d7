#pragma once

namespace weir::cpu {

/// Asks for a line of a long stream. It goes to the L2 cache, which can wait for more lines at once
/// than the L1 can. GCC drops a call that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void prefetch_streamed(const void* line) {
  __builtin_prefetch(line, 0, 2);
}

}  // namespace weir::cpu
