#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "os/system.h"

namespace weir::cpu {

/// Lays allocations end to end in reservations, so that small matrices share huge pages. Each is
/// larger than the last, so that little address space goes unused.
/// A freed one gives its pages back and leaves a hole for later ones; the last frees the
/// reservation.
class Arena {
 public:
  explicit Arena(int node = system::any_node) : node_(node) {}

  /// Zeroed, and on a cache line's boundary. Any thread may free it, even after the arena has gone.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

 private:
  class Reservation;

  int node_;
  std::vector<std::weak_ptr<Reservation>> reservations_;
};

}  // namespace weir::cpu
