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

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  /// All zeros if the processor has no such leaf.
  explicit Leaf(unsigned number, unsigned part = 0) {
    __get_cpuid_count(number, part, &eax, &ebx, &ecx, &edx);
  }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

bool is_amd() { return Leaf(0).ebx == signature_AMD_ebx; }

bool is_zen_5_or_later() {
  const unsigned version = Leaf(1).eax;
  return is_amd() && (version >> 8 & 0xF) + (version >> 20 & 0xFF) >= 0x1A;
}

/// XCR0: the kinds of register that the system saves when it switches threads.
unsigned saved_registers() {
  unsigned kinds = 0;
  if (Leaf(1).ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(kinds) : "c"(0) : "edx");
  return kinds;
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
// Not __builtin_cpu_supports, whose table some compilers' runtimes leave empty.
X86Features x86_features() {
  constexpr unsigned ymm = 0x06, zmm = 0xE6;
  const Leaf extended(7);
  const bool avx2 = has_all(saved_registers(), ymm) && has_all(Leaf(1).ecx, bit_FMA | bit_F16C) &&
                    has_all(extended.ebx, bit_AVX2);
  return {
      .avx2 = avx2,
      .avx_vnni = avx2 && has_all(Leaf(7, 1).eax, bit_AVXVNNI),
      .avx512_vnni =
          avx2 && has_all(saved_registers(), zmm) && has_all(extended.ecx, bit_AVX512VNNI) &&
          has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL),
      .has_spare_adders = is_amd(),
  };
}
#endif

const bool has_deep_l1_queue = is_zen_5_or_later();

void relax() { pause(); }

FlushDenormals::FlushDenormals() : saved_(float_mode()) { set_float_mode(flushing_mode); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_); }

}  // namespace weir::cpu
