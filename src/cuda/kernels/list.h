// Every kernel, once: for the module, the host and the tests' stand-in.
#pragma once

#include "cuda/kernels/mixer_args.h"
#include "cuda/kernels/product_args.h"
#include "cuda/kernels/row_args.h"

// X(name, arguments, warps, blocks that should fit a multiprocessor, shared bytes, function).
// clang-format off
#define WEIR_CUDA_KERNELS(X) \
  X(encode, EncodeArgs, product_warps, 4, sizeof(EncodeShared), encode) \
  X(narrow_int8, ProductArgs, product_warps, 2, sizeof(NarrowShared), product<Narrow, Arithmetic::int8>) \
  X(narrow_f16, ProductArgs, product_warps, 2, sizeof(NarrowShared), product<Narrow, Arithmetic::f16>) \
  X(narrow_bf16, ProductArgs, product_warps, 2, sizeof(NarrowShared), product<Narrow, Arithmetic::bf16>) \
  X(narrow_split, ProductArgs, product_warps, 2, sizeof(NarrowShared), product<Narrow, Arithmetic::split>) \
  X(wide_int8, ProductArgs, product_warps, 1, sizeof(WideInt8Shared), product<Wide, Arithmetic::int8>) \
  X(wide_f16, ProductArgs, product_warps, 1, sizeof(WideHalfShared), product<Wide, Arithmetic::f16>) \
  X(wide_bf16, ProductArgs, product_warps, 1, sizeof(WideHalfShared), product<Wide, Arithmetic::bf16>) \
  X(unpack, UnpackArgs, product_warps, 2, 0, unpack) \
  X(route, RouteArgs, route_warps, 1, sizeof(RouteShared), route) \
  X(combine, CombineArgs, row_threads / warp_size, 4, 0, combine) \
  X(delta_recurrent, DeltaArgs, recurrent_warps, 1, sizeof(RecurrentShared), delta_recurrent) \
  X(delta_chunks, DeltaArgs, chunk_warps, 3, sizeof(ChunkShared), delta_chunks) \
  X(delta_scan, DeltaArgs, scan_warps, 1, sizeof(ScanShared), delta_scan) \
  X(attention_store, AttentionArgs, attention_warps, 4, 0, attention_store) \
  X(attention_64, AttentionArgs, attention_warps, 3, sizeof(AttentionShared<64>), attention<64>) \
  X(attention_128, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<128>), attention<128>) \
  X(attention_256, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<256>), attention<256>) \
  X(attention_merge, AttentionArgs, largest_head / warp_size, 2, 0, attention_merge) \
  X(attention_exact, AttentionArgs, attention_warps, 4, 0, attention_exact) \
  X(sample_scores, SampleArgs, score_warps, 4, sizeof(ScoreShared), sample_scores) \
  X(sample_draws, SampleArgs, draw_warps, 1, sizeof(DrawShared), sample_draws) \
  X(map_rows, MapArgs, row_threads / warp_size, 4, sizeof(MapShared), map_rows) \
  X(convolve_blocks, ops::BlockConvolution, row_threads / warp_size, 4, 0, convolve_blocks) \
  X(copy, CopyArgs, row_threads / warp_size, 4, 0, copy) \
  X(probe_read, ProbeArgs, row_threads / warp_size, 4, 0, probe_read) \
  X(probe_int8, ProbeArgs, row_threads / warp_size, 2, 0, probe_int8)
// clang-format on

namespace weir::cuda {

enum class KernelId {
#define WEIR_ID(name, ...) name,
  WEIR_CUDA_KERNELS(WEIR_ID)
#undef WEIR_ID
};

struct KernelInfo {
  const char* name;
  int threads;
  int shared_bytes;
  int argument_bytes;
};

inline constexpr KernelInfo kernel_table[] = {
#define WEIR_INFO(name, Args, warps, blocks, shared, ...) \
  {"weir_" #name, (warps)*warp_size, shared, sizeof(Args)},
    WEIR_CUDA_KERNELS(WEIR_INFO)
#undef WEIR_INFO
};

constexpr int kernel_count = sizeof kernel_table / sizeof(KernelInfo);

/// A kernel's name, with the type of its arguments.
template <class Args>
struct Kernel {
  KernelId id;
};

namespace kernel {
#define WEIR_HANDLE(name, Args, ...) inline constexpr Kernel<Args> name{KernelId::name};
WEIR_CUDA_KERNELS(WEIR_HANDLE)
#undef WEIR_HANDLE
}  // namespace kernel

}  // namespace weir::cuda
