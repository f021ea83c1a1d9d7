#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "cuda/gpu.h"
#include "cuda/pager.h"
#include "cuda/queue.h"

namespace weir::cuda {

constexpr std::size_t alignment = 256;  ///< Of every allocation.

/// What every operation works with. Each allocation keeps it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const std::string& library, std::span<const std::byte> image) : gpu(library, image) {}
  ~Context();

  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  /// From one growing range, as the driver would round each of thousands of experts up to 2 MiB.
  std::shared_ptr<std::byte> allocate_weights(std::size_t bytes);
  /// From the pager.
  std::shared_ptr<std::byte> reserve(std::size_t bytes);

  Gpu gpu;
  Queue queue{gpu};
  Pager pager{gpu, queue};

 private:
  void grow_heap(std::size_t bytes);
  void add_gap(std::size_t first, std::size_t bytes);

  std::byte* heap_ = nullptr;
  std::vector<std::size_t> heap_ends_ = {0};  ///< Of its mappings.
  std::map<std::size_t, std::size_t> gaps_;   ///< The free parts: first byte, and size.
};

/// Working memory that is reused from call to call, and grows to the largest call.
class Scratch {
 public:
  explicit Scratch(Context& context) : context_(context) {}

  /// Uninitialised arrays of these lengths and types, valid until the next call.
  template <class... T>
  std::tuple<T*...> take(std::conditional_t<true, std::size_t, T>... lengths) {
    std::byte* next = room((round_up(lengths * sizeof(T), alignment) + ...));
    const auto carve = [&](std::size_t bytes) {
      return std::exchange(next, next + round_up(bytes, alignment));
    };
    return {reinterpret_cast<T*>(carve(lengths * sizeof(T)))...};
  }

  std::byte* room(std::size_t bytes);

 private:
  Context& context_;
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

}  // namespace weir::cuda
