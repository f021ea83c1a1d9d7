#include "cpu/runtime/topology.h"

#include <cstdint>

#include "base/integers.h"

namespace weir::cpu {

Topology::Topology(int threads, std::span<const system::CacheGroup> groups) : cpus(threads) {
  std::vector<const system::CacheGroup*> cores;
  for (const system::CacheGroup& group : groups) cores.insert(cores.end(), group.cores, &group);
  if (groups.size() > 1 && 2 * threads >= std::ssize(cores)) {
    for (int thread = 0; thread < threads; ++thread) {
      const system::CacheGroup& group = *cores[thread * cores.size() / threads];
      cpus[thread] = group.cpus;
      if (nodes.empty() || nodes.back().id != group.node) nodes.push_back({group.node, thread, 0});
      ++nodes.back().threads;
    }
  }
  if (nodes.size() < 2) nodes = {{system::any_node, 0, threads}};
}

int Topology::first_of(int count, int thread) const {
  return static_cast<int>(divide_up(std::int64_t{count} * thread, threads()));
}

}  // namespace weir::cpu
