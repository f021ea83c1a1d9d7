// Every kernel, once: for the module, the host and the tests' stand-in.
#pragma once

#include "cuda/kernels/mixer_args.h"
#include "cuda/kernels/product_args.h"
#include "cuda/kernels/row_args.h"

// X(name, arguments, warps, blocks that should fit a multiprocessor, shared bytes, function).
// clang-format off
#define WEIR_PORTABLE_KERNELS(X) \
  X(encode, EncodeArgs, product_warps, 4, sizeof(TurningShared), encode) \
  X(narrow_fused, FusedArgs, product_warps, 2, portable_shared_bytes, narrow_fused) \
  X(narrow_8, ProductArgs, product_warps, 3, portable_shared_bytes, narrow<8>) \
  X(narrow_32, ProductArgs, product_warps, 1, portable_shared_bytes, narrow<32>) \
  X(wide, ProductArgs, product_warps, 1, 2 * wide_tokens * wide_stride(Arithmetic::f16), wide) \
  X(route, RouteArgs, route_warps, 1, sizeof(RouteShared), route) \
  X(combine, CombineArgs, row_threads / warp_size, 4, 0, combine) \
  X(delta_recurrent, DeltaArgs, recurrent_warps, 2, sizeof(RecurrentShared), delta_recurrent) \
  X(delta_chunks, DeltaArgs, chunk_warps, 3, sizeof(ChunkShared), delta_chunks) \
  X(delta_scan, DeltaArgs, scan_warps, 1, sizeof(ScanShared), delta_scan) \
  X(attention_store, AttentionArgs, attention_warps, 4, 0, attention_store) \
  X(attention_64, AttentionArgs, attention_warps, 3, sizeof(AttentionShared<64>), attention<64, false>) \
  X(attention_128, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<128>), attention<128, false>) \
  X(attention_256, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<256>), attention<256, false>) \
  X(sparse_attention_64, AttentionArgs, attention_warps, 3, sizeof(AttentionShared<64>), attention<64, true>) \
  X(sparse_attention_128, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<128>), attention<128, true>) \
  X(sparse_attention_256, AttentionArgs, attention_warps, 2, sizeof(AttentionShared<256>), attention<256, true>) \
  X(attention_merge, AttentionArgs, largest_head / warp_size, 2, 0, attention_merge) \
  X(attention_exact, AttentionArgs, attention_warps, 4, 0, attention_exact) \
  X(index_store, AttentionArgs, attention_warps, 4, 0, index_store) \
  X(index_scores, AttentionArgs, index_threads / warp_size, 4, sizeof(IndexShared), index_scores) \
  X(index_choose, AttentionArgs, choose_warps, 2, sizeof(ChooseShared), index_choose) \
  X(mix_streams, MixArgs, row_threads / warp_size, 4, sizeof(MapShared), mix_streams) \
  X(write_streams, ops::StreamWrite, row_threads / warp_size, 4, 0, write_streams) \
  X(ngram_gate, NgramArgs, row_threads / warp_size, 4, sizeof(MapShared), ngram_gate) \
  X(ngram_convolve, NgramArgs, row_threads / warp_size, 4, 0, ngram_convolve) \
  X(ngram_commit, NgramArgs, row_threads / warp_size, 4, 0, ngram_commit) \
  X(sample_scores, SampleArgs, score_warps, 4, sizeof(ScoreShared), sample_scores) \
  X(sample_draws, SampleArgs, draw_warps, 1, sizeof(DrawShared), sample_draws) \
  X(map_rows, MapArgs, row_threads / warp_size, 4, sizeof(MapShared), map_rows) \
  X(convolve_blocks, ops::BlockConvolution, row_threads / warp_size, 4, 0, convolve_blocks) \
  X(copy, CopyArgs, row_threads / warp_size, 4, 0, copy) \
  X(probe_read, ProbeArgs, row_threads / warp_size, 4, 0, probe_read) \
  X(probe_int8, ProbeArgs, row_threads / warp_size, 2, 0, probe_int8)

// Only an image for sm_90a has these.
#define WEIR_SM90_KERNELS(X) \
  X(encode_lines, EncodeArgs, product_warps, 3, sm90_shared_bytes, encode_lines) \
  X(warpgroup_128, ProductArgs, warpgroup_warps, 1, sm90_shared_bytes, warpgroup<128>) \
  X(warpgroup_256, ProductArgs, warpgroup_warps, 1, sm90_shared_bytes, warpgroup<256>) \
  X(warpgroup_attention_64, AttentionArgs, warpgroup_warps, 1, sizeof(WarpgroupAttentionShared<64>), warpgroup_attention<64>) \
  X(warpgroup_attention_128, AttentionArgs, warpgroup_warps, 1, sizeof(WarpgroupAttentionShared<128>), warpgroup_attention<128>) \
  X(warpgroup_attention_256, AttentionArgs, warpgroup_warps, 1, sizeof(WarpgroupAttentionShared<256>), warpgroup_attention<256>)

#define WEIR_CUDA_KERNELS(X) WEIR_PORTABLE_KERNELS(X) WEIR_SM90_KERNELS(X)
// clang-format on

namespace weir::cuda {

// The most shared memory that a block may have. A kernel that lists it is launched with less.
constexpr int portable_shared_bytes = 99 << 10;
constexpr int sm90_shared_bytes = 227 << 10;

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

constexpr int portable_kernel_count = static_cast<int>(KernelId::encode_lines);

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
