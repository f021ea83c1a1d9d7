#include "cpu/processor.h"

#include <initializer_list>

namespace weir::cpu {
namespace {

#if defined(__x86_64__)

constexpr std::uint64_t flushing_mode = 0x9FC0;  // FTZ, DAZ, round to nearest, no traps.

std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
void pause() { __builtin_ia32_pause(); }

bool runs(Isa isa) {
  // Every processor with AVX2 and FMA has F16C too.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  return avx2 && (isa == Isa::avx2 || (isa == Isa::avx512 && avx512));
}

#elif defined(__aarch64__)

constexpr std::uint64_t flushing_mode = 1 << 24;  // FZ, round to nearest, no traps.

std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void pause() { asm volatile("isb"); }
bool runs(Isa) { return false; }

#else
#error "Weir runs on x86-64 and 64-bit Arm."
#endif

}  // namespace

bool supports(Isa isa) { return isa == Isa::scalar || runs(isa); }

Isa best_isa() {
  for (const Isa isa : {Isa::avx512, Isa::avx2, Isa::neon}) {
    if (supports(isa)) return isa;
  }
  return Isa::scalar;
}

void relax() { pause(); }

FlushDenormals::FlushDenormals() : saved_(float_mode()) { set_float_mode(flushing_mode); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_); }

}  // namespace weir::cpu
