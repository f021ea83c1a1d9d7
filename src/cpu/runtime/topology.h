#pragma once

#include <span>
#include <vector>

#include "os/system.h"

namespace weir::cpu {

/// Where a pool's threads run. Neighbours in number are neighbours in the machine.
struct Topology {
  /// Some threads that share their memory.
  struct Node {
    int id;  ///< The system's, or `system::any_node`.
    int first_thread;
    int threads;
  };

  /// Spreads the threads evenly over the groups, and holds each to its own group's CPUs, among
  /// which the system still chooses. Threads that would take under half of the cores are left free,
  /// since several such processes would all choose the same groups.
  Topology(int threads, std::span<const system::CacheGroup> groups);
  explicit Topology(int threads) : Topology(threads, system::cache_groups()) {}

  int threads() const { return static_cast<int>(cpus.size()); }

  /// The first of `count` items that falls to a thread, if all share them in order.
  int first_of(int count, int thread) const;

  std::vector<std::vector<int>> cpus;  ///< For each thread. Empty if it is free.
  std::vector<Node> nodes;
};

}  // namespace weir::cpu
