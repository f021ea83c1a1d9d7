// A stand-in for a GPU and its driver. It builds as a libcuda.so.1 that runs the real kernels on
// the host, and is stricter than a GPU wherever that is cheap:
//
// - A device address is not a valid one on the host. Every access is checked for bounds, alignment
//   and mapping, and new memory is full of NaNs.
// - Queued work happens only when someone waits for it, and so does an asynchronous copy.
// - Each warp runs as far as it can before the next one starts, in either order, so a missing
//   barrier changes a result.
//
// It knows nothing of time, of caches, or of how tensor cores round their sums.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "cuda/driver_api.h"

#pragma GCC visibility push(default)

namespace weir::stand_in {

/// A program's first values come from the variables WEIR_STAND_IN_MEMORY and so on.
struct Settings {
  static Settings from_environment();

  std::size_t memory = std::size_t{2} << 30;
  int capability = 90;  ///< 0 for a driver with no GPU.
  /// What the image was compiled for, if not for this GPU. Only at 90 has it the kernels of sm_90a.
  int image = 0;
  int version = 13000;     ///< The driver's.
  bool backwards = false;  ///< The order of blocks, warps and lanes.
  bool adjacent =
      false;           ///< Allocations follow one another with no gap, as small ones do on a GPU.
  std::string broken;  ///< Kernels whose names begin with this do nothing.
  bool broken_if_dependent = false;  ///< And only when they are launched as dependent.
  std::string trip;                  ///< Kernels fail as soon as there is a file at this path.
  std::string seal;  ///< Likewise, and then an allocation of device memory is a lasting failure.
};

struct Counts {
  int launches = 0;  ///< Those outside graphs.
  int dependent_launches = 0;
  int graphs = 0;
  int replays = 0;
  int uploads = 0;
  int pinnings = 0;
  int handles = 0;  ///< Of physical memory, that were made.
  int grants = 0;   ///< Of access to mapped memory.
  int library_products = 0;
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  int objects = 0;  ///< Of every kind, that were made and not yet destroyed.
};

Settings& settings();
Counts& counts();

// For a library that works through the driver.
bool has_context();
/// The work gives what went wrong with it, or nothing. False if the driver refuses it.
bool enqueue(cuda::driver::Stream stream, const std::function<std::string()>& work);

/// Runs a kernel at once. Returns what it did wrong, or nothing.
std::string run_grid(const std::function<void()>& kernel, int blocks, int threads,
                     int shared_bytes);

}  // namespace weir::stand_in

#pragma GCC visibility pop
