// Slots in shared memory, which some warps fill and others empty. Only sm_90 has the barriers.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/ptx_sm90.h"

namespace weir::cuda::kernels {

/// One warp's place in a ring.
class Ring {
 public:
  WEIR_DEVICE Ring(RingBarriers& barriers, int slots) : barriers_(barriers), slots_(slots) {}

  /// By all threads, before a `sync_block`. This many warps read each slot.
  WEIR_DEVICE void start(int readers) const {
    if (thread_index() >= slots_) return;
    make_barrier(barriers_.full[thread_index()], 1);
    make_barrier(barriers_.empty[thread_index()], readers);
  }

  /// Waits until the slot is empty, and moves on. The slot is full once `fill(slot, barrier)` has
  /// arrived at the barrier.
  template <class Fill>
  WEIR_DEVICE void give(const Fill& fill) {
    await_phase(barriers_.empty[slot_], parity_ ^ 1);
    fill(slot_, barriers_.full[slot_]);
    pass();
  }

  /// Waits until the slot is full, and moves on. Returns the slot.
  WEIR_DEVICE int take() {
    await_phase(barriers_.full[slot_], parity_);
    const int taken = slot_;
    pass();
    return taken;
  }

  /// Once all of the warp's lanes are done with it.
  WEIR_DEVICE void release(int slot) const {
    sync_warp();
    if (lane_index() == 0) arrive(barriers_.empty[slot]);
  }

  WEIR_DEVICE void pass() {
    if (++slot_ < slots_) return;
    slot_ = 0;
    parity_ ^= 1;
  }

 private:
  RingBarriers& barriers_;
  const int slots_;
  int slot_ = 0;
  int parity_ = 0;
};

}  // namespace weir::cuda::kernels
