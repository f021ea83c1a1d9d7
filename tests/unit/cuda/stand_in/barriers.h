// The mbarriers of the running thread block, and the bulk copies that count towards them.
#pragma once

#pragma GCC visibility push(default)

namespace weir::stand_in {

void make_barrier(void* barrier, int arrivals);
void arrive(void* barrier, int bytes);
/// Other warps run meanwhile. A copy happens only once a warp waits for its barrier.
void await_phase(void* barrier, int parity);
void start_bulk_copy(void* to, const void* from, int bytes, void* barrier);

/// At the end of a thread block. Returns false if a copy is still under way.
bool forget_barriers();

}  // namespace weir::stand_in

#pragma GCC visibility pop
