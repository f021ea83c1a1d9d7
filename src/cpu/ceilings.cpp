#include "cpu/ceilings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "cpu/runtime/thread_pool.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

/// In its fastest pass.
template <class Task>
double tasks_per_second(ThreadPool& pool, int tasks, const Task& task) {
  std::array<std::chrono::duration<double>, 7> times;
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, task);
    time = std::chrono::steady_clock::now() - start;
  }
  return tasks / std::ranges::min(times).count();
}

/// Each node's threads read memory of their own, as one stream and as several, like the kernels.
double read_bytes_per_second(const Kernels& kernels, ThreadPool& pool) {
  constexpr std::size_t piece = 1 << 20;
  const int pieces =
      static_cast<int>(std::clamp<std::uint64_t>(system::available_memory() / 2 / piece, 1, 1024));
  std::vector<std::shared_ptr<std::byte>> all;
  const Topology& topology = pool.topology();
  for (const Topology::Node& node : topology.nodes) {
    const std::size_t count =
        topology.first_of(pieces, node.first_thread + node.threads) - all.size();
    const auto memory = system::reserve_pages(count * piece, node.id);
    for (std::size_t i = 0; i < count; ++i) all.emplace_back(memory, memory.get() + i * piece);
  }
  pool.run(pieces, [&](int i, int) { std::memset(all[i].get(), 1, piece); });

  double best = 0;
  for (const int streams : {1, 2, 4}) {
    const auto read = [&](int i, int) { kernels.read_probe(all[i].get(), piece, streams); };
    best = std::max(best, tasks_per_second(pool, pieces, read) * piece);
  }
  return best;
}

}  // namespace

Ceilings measure_ceilings(const Kernels& kernels, int threads) {
  ThreadPool pool(threads);
  const std::int64_t operations = kernels.isa == Isa::scalar ? 1'000'000 : 100'000'000;
  const auto multiply = [&](int, int) { kernels.int8_probe(operations); };

  return {
      .read_bytes_per_second = read_bytes_per_second(kernels, pool),
      .int8_operations_per_second = tasks_per_second(pool, 64 * threads, multiply) * operations};
}

}  // namespace weir::cpu
