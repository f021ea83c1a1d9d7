#include "stand_in/barriers.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "stand_in/machine.h"

namespace weir::stand_in {
namespace {

struct BulkCopy {
  void* to;
  const void* from;
  int bytes;
};

struct State {
  int arrivals;
  int missing;
  int bytes = 0;
  int parity = 0;  ///< Of the phase that has not ended.
  std::vector<BulkCopy> copies;

  void check() {
    ++running.events;
    if (missing > 0 || bytes != 0) return;
    missing = arrivals;
    parity ^= 1;
  }
};

std::map<void*, State> barriers;

State& state_of(void* barrier) {
  const auto found = barriers.find(barrier);
  if (found == barriers.end()) fault("a barrier that was never made");
  return found->second;
}

}  // namespace

void make_barrier(void* barrier, int arrivals) {
  barriers[reach(barrier, 8, 8, Space::shared)] = {arrivals, arrivals};
}

void arrive(void* barrier, int bytes) {
  State& state = state_of(barrier);
  if (state.missing-- == 0) fault("an arrival too many");
  state.bytes += bytes;
  state.check();
}

void await_phase(void* barrier, int parity) {
  meet_warp(do_nothing, nullptr);  // So that all of its lanes see the same phase.
  for (State& state = state_of(barrier); state.parity == parity;) {
    if (state.copies.empty()) let_others_run();
    for (const BulkCopy& copy : std::exchange(state.copies, {})) {
      std::memcpy(copy.to, copy.from, copy.bytes);
      state.bytes -= copy.bytes;
      state.check();
    }
  }
  meet_warp(do_nothing, nullptr);
}

void start_bulk_copy(void* to, const void* from, int bytes, void* barrier) {
  std::memset(to, 0xFF, bytes);
  state_of(barrier).copies.push_back({to, from, bytes});
}

bool forget_barriers() {
  return std::ranges::all_of(std::exchange(barriers, {}),
                             [](const auto& it) { return it.second.copies.empty(); });
}

}  // namespace weir::stand_in
