// What a running kernel sees of the stand-in.
#pragma once

#include <cstddef>

#include "cuda/kernels/words.h"
#include "stand_in/memory.h"

#pragma GCC visibility push(default)

namespace weir::stand_in {

struct Running {
  int thread = 0;
  int block = 0;
  int blocks = 0;
  unsigned events = 0;   ///< Counts whatever could end another warp's wait.
  bool awaited = false;  ///< Whether this thread may use what earlier kernels wrote.
  std::byte* shared = nullptr;
  std::size_t shared_bytes = 0;
};

extern Running running;

/// Ends the kernel.
[[noreturn]] void fault(const char* what);

inline bool is_shared(const void* address, std::size_t bytes) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(running.shared);
  return offset < running.shared_bytes && offset + bytes <= running.shared_bytes;
}

enum class Space { global_or_shared, global, weights, shared };

/// Where an access goes on the host, if it is sound.
void* reach(const void* address, std::size_t bytes, std::size_t alignment, Space space);

/// An operation of a whole warp: it gets each lane's operands, once all have arrived.
using WarpOperation = void (*)(void* const (&operands)[cuda::warp_size]);

void meet_warp(WarpOperation operation, void* operands);
void meet_block();
/// For a warp that waits for a phase.
void let_others_run();

void start_copy(void* to, const void* from);
void group_copies();
void finish_groups_but(int latest);

struct Shuffle {
  cuda::Word value;
  int lane;
  cuda::Word result;
};

struct MatrixLoad {
  const cuda::Half* row;
  bool transposed;
  cuda::Words<4> result;
};

struct Mma {
  void* c;
  cuda::Words<4> a;
  cuda::Word b[2];
};

struct WarpgroupProduct {
  void* sums = nullptr;
  cuda::Words<4> steps[4] = {};
  const std::byte* left = nullptr;  ///< In place of `steps`.
  const std::byte* right = nullptr;
  int runs = 0;
  int depth = 4;  ///< In steps.
  bool integers = false;
  bool transposed = false;  ///< The right factor's lines run along its columns.
};

void do_nothing(void* const (&operands)[cuda::warp_size]);
void largest(void* const (&operands)[cuda::warp_size]);  ///< Of Shuffles.
/// A warp's quarter of the product, which happens only when the warp waits for it.
void start_product(void* const (&operands)[cuda::warp_size]);
void finish_product(void* const (&operands)[cuda::warp_size]);
void shuffle(void* const (&operands)[cuda::warp_size]);
void ballot(void* const (&operands)[cuda::warp_size]);  ///< Of Shuffles.
void load_matrices(void* const (&operands)[cuda::warp_size]);
void mma_i8(void* const (&operands)[cuda::warp_size]);
void mma_f16(void* const (&operands)[cuda::warp_size]);
void mma_bf16(void* const (&operands)[cuda::warp_size]);

/// Of both halves of each word: a · b + c, by way of an f32.
cuda::Word fma_f16(cuda::Word a, cuda::Word b, cuda::Word c);
cuda::Word pack_f16(float low, float high);

}  // namespace weir::stand_in

#pragma GCC visibility pop
