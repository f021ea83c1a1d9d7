// The stand-in's side of src/cuda/kernels/ptx.h, which has the contracts. It comes first on the
// include path.
#pragma once

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/half.h"
#include "stand_in/machine.h"

#define WEIR_DEVICE inline

namespace weir::cuda::kernels {

using stand_in::Space;

inline int thread_index() { return stand_in::running.thread; }
inline int block_index() { return stand_in::running.block; }
inline void sync_block() { stand_in::meet_block(); }
inline int block_count() { return stand_in::running.blocks; }
inline void sync_warp() { stand_in::meet_warp(stand_in::do_nothing, nullptr); }
inline void let_next_start() {}
inline void await_earlier() { stand_in::running.awaited = true; }

inline Word shuffle_word(Word value, int lane) {
  stand_in::Shuffle operands{value, lane};
  stand_in::meet_warp(stand_in::shuffle, &operands);
  return operands.result;
}

inline Word shuffle_word_xor(Word value, int mask) {
  return shuffle_word(value, thread_index() % warp_size ^ mask);
}

inline Word ballot(bool vote) {
  stand_in::Shuffle operands{vote};
  stand_in::meet_warp(stand_in::ballot, &operands);
  return operands.result;
}

inline Word largest_in_warp(Word value) {
  stand_in::Shuffle operands{value};
  stand_in::meet_warp(stand_in::largest, &operands);
  return operands.result;
}

template <class T>
T& shared_memory() {
  return *static_cast<T*>(
      stand_in::reach(stand_in::running.shared, sizeof(T), alignof(T), Space::shared));
}

template <class T>
T read(const T* from, Space space) {
  T value;
  std::memcpy(&value, stand_in::reach(from, sizeof(T), alignof(T), space), sizeof(T));
  return value;
}

template <class T>
T load(const T* from) {
  return read(from, Space::global_or_shared);
}

template <class T>
T load_weights(const T* from) {
  return read(from, Space::weights);
}

template <class T>
T load_settled(const T* from) {
  return load_weights(from);
}

template <class T>
void store(T* to, T value) {
  std::memcpy(stand_in::reach(to, sizeof(T), alignof(T), Space::global_or_shared), &value,
              sizeof(T));
}

inline void prefetch(const void* from, int bytes) {
  if (bytes % 16 != 0) stand_in::fault("a prefetch of an odd size");
  stand_in::reach(from, bytes, 16, Space::weights);
}

inline int count_up(int& counter) {
  return (*static_cast<int*>(stand_in::reach(&counter, 4, 4, Space::shared)))++;
}

inline void copy_async(void* to, const void* from, bool wanted = true) {
  const void* source = stand_in::reach(from, 16, 16, Space::global);
  stand_in::start_copy(stand_in::reach(to, 16, 16, Space::shared), wanted ? source : nullptr);
}

inline void copy_weights_async(void* to, const void* from) {
  stand_in::start_copy(stand_in::reach(to, 16, 16, Space::shared),
                       stand_in::reach(from, 16, 16, Space::weights));
}

inline void group_copies() { stand_in::group_copies(); }

template <int Latest>
void await_groups_but() {
  stand_in::finish_groups_but(Latest);
}

inline void await_copies() {
  group_copies();
  await_groups_but<0>();
}

template <bool Transposed>
Words<4> load_matrices(const Half* row) {
  stand_in::reach(row, 16, 16, Space::shared);
  stand_in::MatrixLoad operands{row, Transposed};
  stand_in::meet_warp(stand_in::load_matrices, &operands);
  return operands.result;
}

inline void mma(stand_in::WarpOperation operation, void* c, const Words<4>& a, Word b0, Word b1) {
  stand_in::Mma operands{c, a, {b0, b1}};
  stand_in::meet_warp(operation, &operands);
}

inline void mma_i8(int (&c)[4], const Words<4>& a, Word b0, Word b1) {
  mma(stand_in::mma_i8, c, a, b0, b1);
}

inline void mma_f16(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  mma(stand_in::mma_f16, c, a, b0, b1);
}

inline void mma_bf16(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  mma(stand_in::mma_bf16, c, a, b0, b1);
}

inline Word permute(Word low, Word high, Word choice) {
  if (choice & 0x8888) stand_in::fault("a permutation that copies a sign");
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  Word out = 0;
  for (int i = 0; i < 4; ++i) out |= (bytes >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  return out;
}

inline int signed_byte(Word word, int which) { return static_cast<std::int8_t>(word >> 8 * which); }

using stand_in::fma_f16;
using stand_in::pack_f16;

inline Word pack_bf16(float low, float high) {
  return Word{round_to<BF16>(high).bits} << 16 | round_to<BF16>(low).bits;
}

inline float from_f16(Half value) { return to_float(F16{value}); }
inline Word subtract_f16(Word a, Word b) { return fma_f16(b, 0xBC00BC00, a); }

inline Word multiply_f16(Word a, Word b) { return fma_f16(a, b, 0x80008000); }

template <int Which>
Word repeat_half(Word pair) {
  return (pair >> 16 * Which & 0xFFFF) * 0x10001;
}

inline float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 * x : x; }
inline float fast_exp2(float x) { return flushed(std::exp2(x)); }
inline float fast_inverse(float x) { return flushed(1 / flushed(x)); }
inline float fast_inverse_root(float x) { return 1 / std::sqrt(flushed(x)); }

inline int round_to_int(float x) {
  return std::isnan(x) ? 0 : static_cast<int>(std::lrint(std::clamp<double>(x, INT_MIN, INT_MAX)));
}

inline int lowest_bit(Word bits) { return std::countr_zero(bits); }
inline int count_bits(Word bits) { return std::popcount(bits); }
inline Word bits_of(float x) { return std::bit_cast<Word>(x); }
inline float from_bits(Word bits) { return std::bit_cast<float>(bits); }

}  // namespace weir::cuda::kernels
