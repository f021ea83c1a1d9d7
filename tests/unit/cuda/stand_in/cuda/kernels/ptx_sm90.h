// The stand-in's side of src/cuda/kernels/ptx_sm90.h, which has the contracts.
#pragma once

#include "cuda/kernels/ptx.h"
#include "stand_in/barriers.h"

namespace weir::cuda::kernels {

template <int Count>
void give_up_registers() {}

template <int Count>
void take_registers() {}

inline void make_barrier(Barrier& barrier, int arrivals) {
  stand_in::make_barrier(&barrier, arrivals);
}
inline void arrive(Barrier& barrier) { stand_in::arrive(&barrier, 0); }
inline void arrive_before_bytes(Barrier& barrier, int bytes) { stand_in::arrive(&barrier, bytes); }
inline void await_phase(Barrier& barrier, int parity) { stand_in::await_phase(&barrier, parity); }

inline void copy_bulk(void* to, const void* from, int bytes, Barrier& barrier) {
  if (bytes % 16 != 0) stand_in::fault("a bulk copy of an odd size");
  stand_in::start_bulk_copy(stand_in::reach(to, bytes, 16, Space::shared),
                            stand_in::reach(from, bytes, 16, Space::global), bytes, &barrier);
}

inline void add_to(Floats<2>* to, const Floats<2>& value) {
  const Floats<2> before = load(to);
  store(to, {{flushed(before[0] + value[0]), flushed(before[1] + value[1])}});
}

inline void publish_lines() {}
inline void settle(Word&) {}

inline void start(stand_in::WarpgroupProduct operands, const Words<4>* steps) {
  if (steps) std::copy_n(steps, 4, operands.steps);
  stand_in::meet_warp(stand_in::start_product, &operands);
}

inline const std::byte* lines_at(const void* first, int count) {
  return static_cast<const std::byte*>(
      stand_in::reach(first, count * line_bytes, 1024, Space::shared));
}

template <bool Integers, int N>
void start_product(Word (&sums)[N][4], const Words<4> (&steps)[4], const void* lines) {
  start({.sums = sums, .right = lines_at(lines, 8 * N), .runs = N, .integers = Integers}, steps);
}

template <int Columns>
void start_scores(float (&sums)[8][4], const void* left, const void* right) {
  std::memset(sums, 0, sizeof sums);
  start({.sums = sums,
         .left = lines_at(left, Columns),
         .right = lines_at(right, Columns),
         .runs = 8,
         .depth = Columns / 16},
        nullptr);
}

template <int N>
void start_values(float (&sums)[N][4], const Words<4> (&steps)[4], const void* right) {
  start({.sums = sums, .right = lines_at(right, 8 * N), .runs = N, .transposed = true}, steps);
}

template <class Sum, int N>
void await_product(Sum (&)[N][4]) {
  stand_in::meet_warp(stand_in::finish_product, nullptr);
}

}  // namespace weir::cuda::kernels
