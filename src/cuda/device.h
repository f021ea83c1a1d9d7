#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "ops/device.h"
#include "weir/ceilings.h"

namespace weir::cuda {

/// The kernels that nvcc compiled into this build. Empty if there are none.
std::span<const std::byte> built_image();

/// Where the products of prompts go through cuBLASLt, if it is installed.
enum class CublasUse { nowhere, where_faster, everywhere };

struct Options {
  /// For packing weights, for the self-check, and for experts that stay on the processor.
  const cpu::Kernels* host_kernels = nullptr;
  int threads = 1;
  bool exact = false;  ///< Round no state to 16 bits, at a cost in reading prompts.
  bool self_check = true;
  int multiprocessors = 0;  ///< To plan launches for, if not the GPU's own. It changes no result.
  std::string library = "libcuda.so.1";
  std::span<const std::byte> image = built_image();
  CublasUse cublas = CublasUse::nowhere;
  std::vector<std::string> cublas_libraries = {"libcublasLt.so.13", "libcublasLt.so.12"};
  std::string autotune;  ///< The file that remembers where it is faster.
};

class Device : public ops::Device {
 public:
  virtual std::string name() const = 0;  ///< "NVIDIA H100 80GB HBM3 (sm_90)"

  /// Why it goes without cuBLASLt although the options ask for it, or empty.
  virtual std::string without_cublas() const = 0;

  /// Takes about a second, and holds up to 1 GiB meanwhile.
  virtual Ceilings measure_ceilings() = 0;
};

/// Whether the machine has an NVIDIA driver at all.
bool has_driver(const Options& options);

/// The operations on the first GPU. Throws an Error of kind `resources` if there is none that will
/// do, and of kind `internal` if a kernel fails the self-check.
std::unique_ptr<Device> make_device(const Options& options);

}  // namespace weir::cuda
