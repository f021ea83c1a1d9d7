// The little that differs between processors outside the kernels.
#pragma once

#include <cstdint>

namespace weir::cpu {

#ifdef __x86_64__
/// What the processor has and the system allows. On Arm only the system knows: see os/system.h.
struct X86Features {
  bool avx2;  ///< With FMA and F16C.
  bool avx_vnni;
  bool avx512_vnni;       ///< With BW, DQ and VL.
  bool has_spare_adders;  ///< Two of its four vector pipes add bytes, but cannot multiply them.
};

X86Features x86_features();
#endif

/// Whether the L1 cache can wait for enough lines to keep memory busy, as Zen 5's can. Such a core
/// is fastest on one stream, fetched past the outer caches.
extern const bool has_deep_l1_queue;

/// Tells the core that this thread is spinning.
void relax();

/// While it lives, this thread reads and writes denormal floats as zero. A decaying state makes
/// them, they are slow on some processors, and equal bits need one treatment everywhere.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace weir::cpu
