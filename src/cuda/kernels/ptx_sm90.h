// What only sm_90a has: copies that need no threads, and products by four warps at once that read
// one factor from shared memory. As with ptx.h, the stand-in has a header of the same name.
#pragma once

#include "cuda/kernels/ptx.h"

namespace weir::cuda::kernels {

/// By each warpgroup: from here on its threads have this many registers.
template <int Count>
WEIR_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
WEIR_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// A barrier lies in shared memory. Its phase ends when all its arrivals have come, and all the
// bytes that they announced.

/// Other threads may use it after `sync_block`.
WEIR_DEVICE void make_barrier(Barrier& barrier, int arrivals) {
  asm volatile(
      "mbarrier.init.shared.b64 [%0], %1;\n\tfence.proxy.async;" ::"r"(shared_address(&barrier)),
      "r"(arrivals)
      : "memory");
}

WEIR_DEVICE void arrive(Barrier& barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

WEIR_DEVICE void arrive_before_bytes(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(bytes)
               : "memory");
}

/// By whole warps: waits for the end of the phase of this parity. The first phase is even.
WEIR_DEVICE void await_phase(Barrier& barrier, int parity) {
  asm volatile(
      "{\n\t.reg .pred ended;\nagain:\n\t"
      "mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;\n\t"
      "@!ended bra again;\n}" ::"r"(shared_address(&barrier)),
      "r"(parity)
      : "memory");
}

/// Starts to copy a multiple of 16 bytes to shared memory, which count towards the barrier.
WEIR_DEVICE void copy_bulk(void* to, const void* from, int bytes, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(shared_address(&barrier))
      : "memory");
}

/// *to += value in global memory, without waiting for it. Subnormal numbers count as zero.
WEIR_DEVICE void add_to(Floats<2>* to, const Floats<2>& value) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)),
               "f"(value[0]), "f"(value[1])
               : "memory");
}

/// After ordinary writes to shared memory, and before the barrier behind which `wgmma` reads them.
WEIR_DEVICE void publish_lines() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Has the compiler work the value out here: no later, and nothing from it any earlier.
WEIR_DEVICE void settle(Word& value) { asm volatile("" : "+r"(value)::"memory"); }
WEIR_DEVICE void settle(float& value) { asm volatile("" : "+f"(value)::"memory"); }

// Products by a warpgroup, of 64 rows: 16 for each warp. Sums lie as N runs of eight columns do for
// `mma_f16`, and so does a left factor in registers. One product is under way at a time.

// clang-format off
#define WEIR_SUMS_8 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WEIR_SUMS_16 WEIR_SUMS_8 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, " \
  "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, " \
  "%56, %57, %58, %59, %60, %61, %62, %63"
#define WEIR_SUMS_32 WEIR_SUMS_16 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, " \
  "%76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, " \
  "%88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, " \
  "%100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, " \
  "%124, %125, %126, %127"
#define WEIR_RUNS_1(kind, i) kind(sums[i][0]), kind(sums[i][1]), kind(sums[i][2]), kind(sums[i][3])
#define WEIR_RUNS_2(kind, i) WEIR_RUNS_1(kind, i), WEIR_RUNS_1(kind, (i) + 1)
#define WEIR_RUNS_4(kind, i) WEIR_RUNS_2(kind, i), WEIR_RUNS_2(kind, (i) + 2)
#define WEIR_RUNS_8(kind, i) WEIR_RUNS_4(kind, i), WEIR_RUNS_4(kind, (i) + 4)
#define WEIR_RUNS_16(kind, i) WEIR_RUNS_8(kind, i), WEIR_RUNS_8(kind, (i) + 8)
#define WEIR_RUNS_32(kind, i) WEIR_RUNS_16(kind, i), WEIR_RUNS_16(kind, (i) + 16)
#define WEIR_FACTORS_8 "{%32, %33, %34, %35}, %36"
#define WEIR_FACTORS_16 "{%64, %65, %66, %67}, %68"
#define WEIR_FACTORS_32 "{%128, %129, %130, %131}, %132"
#define WEIR_WGMMA(runs, kind, shape, options) \
  asm volatile("wgmma.mma_async.sync.aligned." shape " {" WEIR_SUMS_##runs "}, " \
               WEIR_FACTORS_##runs ", " options ";" : WEIR_RUNS_##runs(kind, 0) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b) : "memory")
// clang-format on

/// `apart` is the distance between the lines that hold the parts of one row.
WEIR_DEVICE std::uint64_t describe_lines(const void* first, int offset, std::uint64_t apart = 16) {
  constexpr std::uint64_t swizzled = 1ULL << 62 | (8ULL * line_bytes / 16) << 32;
  return swizzled | apart / 16 << 16 | ((shared_address(first) & 0x3FFFF) + offset) / 16;
}

WEIR_DEVICE void open_product() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
WEIR_DEVICE void close_product() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Starts sums += A · Bᵀ, as ints or as floats. B has a line for each of its rows, of bytes or
/// f16s.
template <bool Integers, int N>
WEIR_DEVICE void start_product(Word (&sums)[N][4], const Words<4> (&steps)[4], const void* lines) {
  open_product();
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const Words<4>& a = steps[step];
    const std::uint64_t b = describe_lines(lines, 32 * step);
    if constexpr (N == 16 && Integers) WEIR_WGMMA(16, "+r", "m64n128k32.s32.s8.s8", "1");
    if constexpr (N == 32 && Integers) WEIR_WGMMA(32, "+r", "m64n256k32.s32.s8.s8", "1");
    if constexpr (N == 16 && !Integers)
      WEIR_WGMMA(16, "+r", "m64n128k16.f32.f16.f16", "1, 1, 1, 0");
    if constexpr (N == 32 && !Integers)
      WEIR_WGMMA(32, "+r", "m64n256k16.f32.f16.f16", "1, 1, 1, 0");
  }
  close_product();
}

// In these two, a matrix in shared memory has 64 rows of f16s, as [64 columns][row] lines.

/// Starts sums = A · Bᵀ.
template <int Columns>
WEIR_DEVICE void start_scores(float (&sums)[8][4], const void* left, const void* right) {
  open_product();
#pragma unroll
  for (int step = 0; step < Columns / 16; ++step) {
    const int offset = step / 4 * 64 * line_bytes + step % 4 * 32;
    asm volatile(
        "{\n\t.reg .pred adds;\n\tsetp.ne.b32 adds, %34, 0;\n\t"
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" WEIR_SUMS_8
        "}, %32, %33, adds, 1, 1, 0, 0;\n}"
        : WEIR_RUNS_8("+f", 0)
        : "l"(describe_lines(left, offset)), "l"(describe_lines(right, offset)), "r"(step)
        : "memory");
  }
  close_product();
}

/// Starts sums += A · B.
template <int N>
WEIR_DEVICE void start_values(float (&sums)[N][4], const Words<4> (&steps)[4], const void* right) {
  open_product();
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const Words<4>& a = steps[step];
    const std::uint64_t b = describe_lines(right, 16 * step * line_bytes, 64 * line_bytes);
    if constexpr (N == 8) WEIR_WGMMA(8, "+f", "m64n64k16.f32.f16.f16", "1, 1, 1, 1");
    if constexpr (N == 16) WEIR_WGMMA(16, "+f", "m64n128k16.f32.f16.f16", "1, 1, 1, 1");
    if constexpr (N == 32) WEIR_WGMMA(32, "+f", "m64n256k16.f32.f16.f16", "1, 1, 1, 1");
  }
  close_product();
}

/// Until this returns, the sums are not ready, and the lines are still being read.
template <class Sum, int N>
WEIR_DEVICE void await_product(Sum (&sums)[N][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int e = 0; e < 4 * N; ++e) settle(sums[e / 4][e % 4]);
}

}  // namespace weir::cuda::kernels
