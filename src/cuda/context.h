#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "base/integers.h"
#include "cuda/gpu.h"
#include "cuda/page_pool.h"
#include "cuda/pager.h"
#include "cuda/queue.h"
#include "ops/device.h"

namespace weir::cuda {

/// What every operation works with. Each allocation keeps it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const std::string& library, const Image& image) : gpu(library, image) {}
  ~Context();

  /// Takes this memory from the driver for good. The weights' is one piece of the heap.
  void claim(const ops::Claim& claim);

  /// From the stock once that is claimed. Until then from the driver, whose allocations have
  /// bounds that a memory checker knows.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  /// From one range that only grows, so that thousands of experts are not each rounded up to 2 MiB.
  std::shared_ptr<std::byte> allocate_in_heap(std::size_t bytes);
  /// From the pager.
  std::shared_ptr<std::byte> reserve(std::size_t bytes);

  Gpu gpu;
  Queue queue{gpu};
  PagePool pool{gpu};  ///< For all but pages and slots, so that it never takes their room.
  Pager pager{gpu, queue};

 private:
  std::shared_ptr<std::byte> allocate_granules(std::size_t bytes);
  void grow_heap(std::size_t bytes, bool as_slab);
  void add_gap(std::size_t first, std::size_t bytes);

  std::byte* heap_ = nullptr;
  std::size_t heap_bytes_ = 0;
  std::map<std::size_t, std::size_t> gaps_;  ///< The free parts: first byte, and size.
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

  /// Growing waits for the GPU and gives every graph new arguments, so it goes a little further.
  static std::size_t capacity_for(std::size_t bytes) { return bytes + bytes / 8; }

 private:
  Context& context_;
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

}  // namespace weir::cuda
