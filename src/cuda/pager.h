#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/queue.h"

namespace weir::cuda {

/// Left free for the driver's own needs, such as graphs.
constexpr std::size_t driver_headroom = 256 << 20;

/// The memory of pages and slots. Their address space is reserved at start, and each granule of it
/// gets memory when an operation first touches it.
///
/// When the GPU is full, the states that were used longest ago, which are snapshots, move to pinned
/// host memory. They keep their addresses, and come back at the next touch.
class Pager {
 public:
  Pager(Gpu& gpu, Queue& queue) : gpu_(gpu), queue_(queue) {}

  std::byte* reserve(std::size_t bytes);
  void release(std::byte* base) noexcept;

  /// What is touched from here on stays on the GPU at least until the next call.
  void begin_operation() { ++clock_; }

  /// Makes these bytes ready for the GPU. Memory that is not the pager's is ready already.
  /// `is_state` marks their whole reservation as one whose parts may move to the host.
  void touch(const void* memory, std::size_t bytes, bool is_state = false);

  void discard(const void* memory, std::size_t bytes);

  /// What `make_room` could free.
  std::size_t movable_bytes() const;

  /// Moves states out until the GPU has this much free, or none is left to move.
  void make_room(std::size_t bytes);

 private:
  struct Granule {
    /// Notes that these bytes are in use, with all that was discarded together with them.
    void revive(std::size_t first, std::size_t end);

    bool mapped = false;
    std::uint64_t last_use = 0;
    std::shared_ptr<std::byte> spilled;
    std::vector<std::pair<std::size_t, std::size_t>> discarded;  ///< Disjoint ranges of bytes.
  };

  struct Reservation {
    std::size_t granule_bytes = 0;
    std::vector<Granule> granules;
    bool holds_states = false;
  };

  /// Calls visit(reservation, granule, its address, first byte, end) for each that is covered.
  template <class Visit>
  void for_granules(const void* memory, std::size_t bytes, const Visit& visit);
  bool spill_oldest();
  void unmap(Granule& granule, std::byte* address, std::size_t bytes);

  Gpu& gpu_;
  Queue& queue_;
  std::map<const std::byte*, Reservation> reservations_;
  std::uint64_t clock_ = 0;
};

}  // namespace weir::cuda
