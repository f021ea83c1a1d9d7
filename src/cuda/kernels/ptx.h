// All that the kernels ask of the hardware. The tests' stand-in has a header of the same name, and
// the same kernels compile against it for the host. So this file is the one part of them that only
// a GPU can test: keep it thin.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cuda/kernels/words.h"

#define WEIR_DEVICE __device__ __forceinline__

namespace weir::cuda::kernels {

// Threads. Grids and blocks have one dimension. A warp's operations need all of its lanes.

WEIR_DEVICE int thread_index() { return threadIdx.x; }
WEIR_DEVICE int block_index() { return blockIdx.x; }
WEIR_DEVICE int block_count() { return gridDim.x; }
/// Warps may meet from different places in the code.
WEIR_DEVICE void sync_block() { asm volatile("barrier.sync.aligned 0;" ::: "memory"); }
WEIR_DEVICE void sync_warp() { __syncwarp(); }
WEIR_DEVICE Word shuffle_word(Word value, int lane) { return __shfl_sync(~0U, value, lane); }
WEIR_DEVICE Word shuffle_word_xor(Word value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}
WEIR_DEVICE Word ballot(bool vote) { return __ballot_sync(~0U, vote); }
WEIR_DEVICE Word largest_in_warp(Word value) { return __reduce_max_sync(~0U, value); }

/// The next kernel may start, once each of this one's thread blocks has said so.
WEIR_DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Waits until all earlier kernels have ended. Before that, a kernel may read only what none of
/// them can still write. Each kernel must call this, as the next one waits for it alone.
WEIR_DEVICE void await_earlier() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Memory. Global memory is reached only through these.

template <class T>
WEIR_DEVICE T& shared_memory() {
  extern __shared__ __align__(1024) unsigned char weir_shared[];
  return *reinterpret_cast<T*>(weir_shared);
}

/// From global or shared memory.
template <class T>
WEIR_DEVICE T load(const T* from) {
  return *from;
}

/// Likewise.
template <class T>
WEIR_DEVICE void store(T* to, T value) {
  *to = value;
}

/// From what was uploaded, or written by a kernel that is known to have ended. The compiler leaves
/// it on its side of `await_earlier`.
template <class T>
WEIR_DEVICE T load_settled(const T* from) {
  static_assert(alignof(T) >= sizeof(Word));
  using Piece =
      std::conditional_t<alignof(T) == 16, uint4, std::conditional_t<alignof(T) == 8, uint2, Word>>;
  Piece pieces[sizeof(T) / sizeof(Piece)];
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / sizeof(Piece); ++i) {
    pieces[i] = __ldcg(reinterpret_cast<const Piece*>(from) + i);
  }
  T value;
  memcpy(&value, pieces, sizeof value);
  return value;
}

/// From memory that no kernel writes.
template <class T>
WEIR_DEVICE T load_weights(const T* from) {
  return __ldg(from);
}

WEIR_DEVICE Floats<2> load_weights(const Floats<2>* from) {
  const float2 out = __ldg(reinterpret_cast<const float2*>(from));
  return {{out.x, out.y}};
}

WEIR_DEVICE Floats<4> load_weights(const Floats<4>* from) {
  const float4 out = __ldg(reinterpret_cast<const float4*>(from));
  return {{out.x, out.y, out.z, out.w}};
}

/// These are for codes, which are read once. They leave the L1 cache to the activations.
WEIR_DEVICE Words<2> load_weights(const Words<2>* from) {
  Words<2> out;
  asm volatile("ld.global.nc.L1::no_allocate.v2.b32 {%0, %1}, [%2];"
               : "=r"(out[0]), "=r"(out[1])
               : "l"(__cvta_generic_to_global(from)));
  return out;
}

WEIR_DEVICE Words<4> load_weights(const Words<4>* from) {
  Words<4> out;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "l"(__cvta_generic_to_global(from)));
  return out;
}

/// By one warp: starts bringing memory to the L2 cache. Its start and size are multiples of 16.
WEIR_DEVICE void prefetch(const void* from, int bytes) {
  const std::size_t first = __cvta_generic_to_global(from);
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % warp_size > 0) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#else
#pragma unroll 1
  for (int at = threadIdx.x % warp_size * 64; at < bytes; at += warp_size * 64) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
  }
#endif
}

/// In shared memory. Returns the value before.
WEIR_DEVICE int count_up(int& counter) { return atomicAdd(&counter, 1); }

WEIR_DEVICE Word shared_address(const void* at) {
  return static_cast<Word>(__cvta_generic_to_shared(at));
}

/// Starts to copy 16 bytes to shared memory. Unless `wanted`, it writes zeros and reads nothing.
WEIR_DEVICE void copy_async(void* to, const void* from, bool wanted = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(wanted ? 16 : 0)
               : "memory");
}

/// Likewise, and before `await_earlier`. It has no cache hint, as ptxas 13.0 then encodes it
/// wrongly for sm_90.
WEIR_DEVICE void copy_weights_async(void* to, const void* from) { copy_async(to, from); }

/// Waits for this thread's copies. Other threads see them after a barrier.
WEIR_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// The copies that this thread has started since the last call, if any, become a group.
WEIR_DEVICE void group_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the latest.
template <int Latest>
WEIR_DEVICE void await_groups_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
}

// Tensor cores.

/// Four 8 x 8 matrices of halves. Lane i names row i % 8 of matrix i / 8. Of each matrix, lane
/// 4g + t receives [g][2t] and [g][2t + 1], or if transposed, [2t][g] and [2t + 1][g].
template <bool Transposed>
WEIR_DEVICE Words<4> load_matrices(const Half* row) {
  Words<4> out;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return out;
}

// C [16][8] += A [16][K] · B [K][8], where a word holds n values and K is 8n. In lane 4g + t, a[i]
// has row g + 8 (i % 2) from column n t + 4n (i / 2) on; b0 and b1 have column g from rows n t and
// n t + 4n on; and c[i] is [g + 8 (i / 2)][2t + i % 2].

WEIR_DEVICE void mma_i8(int (&c)[4], const Words<4>& a, Word b0, Word b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

WEIR_DEVICE void mma_f16(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

WEIR_DEVICE void mma_bf16(float (&c)[4], const Words<4>& a, Word b0, Word b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Numbers.

/// Byte i of the result is the byte of (high, low) that nibble i of `choice` names, from 0 to 7.
WEIR_DEVICE Word permute(Word low, Word high, Word choice) {
  Word out;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(out) : "r"(low), "r"(high), "r"(choice));
  return out;
}

/// Byte `which` of a word, with its sign.
WEIR_DEVICE int signed_byte(Word word, int which) {
  int out;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(out) : "r"(word), "r"(0x8880 + 0x1111 * which));
  return out;
}

WEIR_DEVICE Word pack_f16(float low, float high) {
  Word out;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(high), "f"(low));
  return out;
}

/// Half `Which` of a word, twice. An instruction on f16s reads it so at no cost.
template <int Which>
WEIR_DEVICE Word repeat_half(Word pair) {
  Half halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[Which]));
  return pair;
}

WEIR_DEVICE Word pack_bf16(float low, float high) {
  Word out;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(high), "f"(low));
  return out;
}

WEIR_DEVICE float from_f16(Half value) {
  float out;
  asm("cvt.f32.f16 %0, %1;" : "=f"(out) : "h"(value));
  return out;
}

WEIR_DEVICE Word subtract_f16(Word a, Word b) {
  Word out;
  asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b));
  return out;
}

WEIR_DEVICE Word multiply_f16(Word a, Word b) {
  Word out;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(out) : "r"(a), "r"(b));
  return out;
}

WEIR_DEVICE Word fma_f16(Word a, Word b, Word c) {
  Word out;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(out) : "r"(a), "r"(b), "r"(c));
  return out;
}

/// Good to two units in the last place, and exact at zero.
WEIR_DEVICE float fast_exp2(float x) {
  float out;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(out) : "f"(x));
  return out;
}

WEIR_DEVICE float fast_inverse(float x) {
  float out;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(out) : "f"(x));
  return out;
}

WEIR_DEVICE float fast_inverse_root(float x) {
  float out;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(out) : "f"(x));
  return out;
}

WEIR_DEVICE int round_to_int(float x) { return __float2int_rn(x); }
WEIR_DEVICE int lowest_bit(Word bits) { return __ffs(bits) - 1; }
WEIR_DEVICE int count_bits(Word bits) { return __popc(bits); }
WEIR_DEVICE Word bits_of(float x) { return __float_as_uint(x); }
WEIR_DEVICE float from_bits(Word bits) { return __uint_as_float(bits); }

}  // namespace weir::cuda::kernels
