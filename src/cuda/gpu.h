#pragma once

#include <array>
#include <mutex>
#include <string>

#include "cuda/driver_api.h"
#include "cuda/image.h"
#include "cuda/kernels/list.h"

namespace weir::cuda {

/// The first GPU that the driver shows, with Weir's kernels loaded.
///
/// After any failure but a lack of memory, nothing that the GPU holds can be trusted. So the first
/// one is kept, and every later call throws it again.
class Gpu {
 public:
  /// Throws an Error of kind `resources` that says why, if there is no GPU that will do.
  Gpu(const std::string& library, const Image& image);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const std::string& name() const { return name_; }  ///< "NVIDIA H100 80GB HBM3 (sm_90)"
  int multiprocessors() const { return multiprocessors_; }
  /// Whether a kernel may start before the one in front of it has ended.
  bool overlaps_kernels() const { return overlaps_kernels_; }
  bool has_warpgroups() const { return functions_[portable_kernel_count] != nullptr; }
  driver::Function function(KernelId id) const { return functions_[static_cast<int>(id)]; }

  /// Makes it the calling thread's GPU.
  void enter() const { api_.set_context(context_); }
  /// The driver's functions, for the calling thread.
  const driver::Api& api() const;

  void check(driver::Result result);
  /// As `check`, but the GPU lives on if there were not `bytes` to be had.
  void check_allocation(driver::Result result, std::size_t bytes, const char* kind = "GPU");
  [[noreturn]] void give_up(const std::string& cause);
  /// Empty while all is well. From any thread.
  std::string fault() const;

  std::size_t free_memory();
  std::size_t total_memory() const { return total_memory_; }

  // Address space, and memory for parts of it, in multiples of `granule`.
  std::size_t granule() const { return granule_; }
  std::byte* reserve(std::size_t bytes);
  /// `wanted` is for the message: all that the caller still needs.
  driver::Physical create(std::size_t bytes, std::size_t wanted);
  void map(std::byte* address, std::size_t bytes, driver::Physical memory);
  /// For any number of neighbouring mappings. It waits for the GPU, so it is the costly call.
  void grant_access(std::byte* address, std::size_t bytes);

 private:
  void find(const std::string& library);
  void load(const Image& image);
  void close() noexcept;
  std::string describe(driver::Result result) const;

  driver::Api api_{};
  int device_ = 0;
  driver::Context context_ = nullptr;
  driver::Module module_ = nullptr;
  std::array<driver::Function, kernel_count> functions_{};
  std::string name_;
  int version_ = 0;  ///< The driver's: 13000 for CUDA 13.0.
  int capability_ = 0;
  int multiprocessors_ = 0;
  bool overlaps_kernels_ = false;
  std::size_t granule_ = 0;
  std::size_t total_memory_ = 0;
  mutable std::mutex mutex_;  ///< Guards `fault_`.
  std::string fault_;
};

}  // namespace weir::cuda
