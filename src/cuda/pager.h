#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/page_pool.h"
#include "cuda/queue.h"

namespace weir::cuda {

/// The memory of pages and slots. Their address space is reserved at start, and each granule of it
/// gets memory from a stock when an operation first touches it. So the two can trade memory.
///
/// When the stock is empty, the states that were used longest ago, which are snapshots, move to
/// pinned host memory. They keep their addresses, and come back at the next touch.
class Pager {
 public:
  Pager(Gpu& gpu, Queue& queue) : gpu_(gpu), queue_(queue) {}

  /// Takes the memory for this many bytes of pages and slots from the driver.
  void claim(std::size_t bytes);

  std::byte* reserve(std::size_t bytes);
  void release(std::byte* base) noexcept;

  /// What is touched from here on stays on the GPU at least until the next call.
  void begin_operation() { ++clock_; }

  /// Makes these bytes ready for the GPU. Memory that is not the pager's is ready already.
  /// `is_state` marks their whole reservation as one whose parts may move to the host.
  void touch(const void* memory, std::size_t bytes, bool is_state = false);

  /// Likewise, for the slots that a segment reads and writes.
  void touch_states(ops::Store states, const ops::Segment& segment, std::size_t bytes);

  void discard(const void* memory, std::size_t bytes);

 private:
  struct Granule {
    /// Notes that these bytes are in use, with all that was discarded together with them.
    void revive(std::size_t first, std::size_t end);

    bool mapped = false;
    std::uint64_t last_use = 0;
    std::byte* spilled = nullptr;
    std::vector<std::pair<std::size_t, std::size_t>> discarded;  ///< Disjoint ranges of bytes.
  };

  struct Reservation {
    std::vector<Granule> granules;
    bool holds_states = false;
  };

  /// Calls visit(reservation, granule, its address, first byte, end) for each that is covered.
  template <class Visit>
  void for_granules(const void* memory, std::size_t bytes, const Visit& visit);
  bool spill_oldest(std::size_t count);
  /// Until this many granules of pinned memory are spare.
  void pin(std::size_t count);
  void drop_spilled(Granule& granule);
  void unmap(Granule& granule, std::byte* address);

  Gpu& gpu_;
  Queue& queue_;
  PagePool pool_{gpu_};
  std::map<const std::byte*, Reservation> reservations_;
  std::vector<std::shared_ptr<std::byte>> pinned_;  ///< Pinning is slow, so this only grows.
  std::vector<std::byte*> spare_pinned_;            ///< Its granules that hold nothing.
  std::uint64_t clock_ = 0;
};

}  // namespace weir::cuda
