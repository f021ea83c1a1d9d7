#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "cuda/image.h"
#include "ops/device.h"
#include "os/process.h"
#include "weir/ceilings.h"

namespace weir::cuda {

struct Options {
  /// For packing weights, for the self-check, and for weights that the GPU has no room for.
  const cpu::Kernels* host_kernels = nullptr;
  int threads = 1;
  bool shares_threads = false;  ///< As EngineOptions::shared.
  bool exact = false;           ///< Round no state to 16 bits, at a cost in reading prompts.
  bool self_check = true;
  bool graphs = true;
  bool overlap = true;      ///< A kernel may start before the one in front of it has ended.
  bool fuses = true;        ///< A lone token's products make their own input.
  bool warpgroups = false;  ///< Prefill with `wgmma`, where the GPU and the image have it.
  bool cublas = false;  ///< Prefill with bf16 weights goes through cuBLASLt, if that is installed.
  int multiprocessors = 0;  ///< To plan launches for, if not the GPU's own.
  std::string library = system::cuda_driver_name();
  Image image = built_image();
  std::vector<std::string> cublas_libraries = {system::cublas_name(13), system::cublas_name(12)};
};

class Device : public ops::Device {
 public:
  virtual std::string name() const = 0;  ///< "NVIDIA H100 80GB HBM3 (sm_90)"

  /// What it goes without although the options ask for it, and why. Each is a sentence.
  virtual const std::vector<std::string>& notices() const = 0;
  virtual bool has_cublas() const = 0;

  /// Takes about a second, and holds up to 1 GiB meanwhile.
  virtual Ceilings measure_ceilings() = 0;
};

/// Whether the machine has an NVIDIA driver at all.
bool has_driver(const Options& options);

/// The operations on the first GPU. Throws an Error of kind `resources` if there is none that will
/// do, and of kind `internal` if a kernel fails the self-check.
std::unique_ptr<Device> make_device(const Options& options);

}  // namespace weir::cuda
