#include "cpu/runtime/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace weir::cpu {
namespace {

#if defined(__x86_64__)

constexpr std::uint64_t flushing_mode = 0x9FC0;  // FTZ, DAZ, round to nearest, no traps.

std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
void pause() { __builtin_ia32_pause(); }

bool is_zen_5_or_later() {
  unsigned leaf[4]{};
  __get_cpuid(0, leaf, leaf + 1, leaf + 2, leaf + 3);
  const bool is_amd = leaf[1] == signature_AMD_ebx;
  __get_cpuid(1, leaf, leaf + 1, leaf + 2, leaf + 3);
  return is_amd && (leaf[0] >> 8 & 0xF) + (leaf[0] >> 20 & 0xFF) >= 0x1A;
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
bool is_zen_5_or_later() { return false; }

#else
#error "Weir runs on x86-64 and 64-bit Arm."
#endif

}  // namespace

#ifdef __x86_64__
X86Features x86_features() {
  unsigned leaf[4]{};  // Older compilers have no name for AVX-VNNI.
  __get_cpuid_count(7, 1, leaf, leaf + 1, leaf + 2, leaf + 3);
  return {
      // Every processor with AVX2 and FMA has F16C too.
      .avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"),
      .avx_vnni = (leaf[0] & bit_AVXVNNI) != 0,
      .avx512_vnni = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
                     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"),
      .has_spare_adders = __builtin_cpu_is("amd") != 0,
  };
}
#endif

const bool has_deep_l1_queue = is_zen_5_or_later();

void relax() { pause(); }

FlushDenormals::FlushDenormals() : saved_(float_mode()) { set_float_mode(flushing_mode); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_); }

}  // namespace weir::cpu
