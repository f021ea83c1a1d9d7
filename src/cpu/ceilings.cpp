#include "cpu/ceilings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "cpu/thread_pool.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

template <class Task>
double tasks_per_second(ThreadPool& pool, int tasks, const Task& task) {
  std::array<std::chrono::duration<double>, 11> times;
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, task);
    time = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(times);
  return tasks / times[times.size() / 2].count();
}

}  // namespace

Ceilings measure_ceilings(const Kernels& kernels, int threads) {
  ThreadPool pool(threads);

  constexpr std::size_t piece = 1 << 20;
  const int pieces =
      static_cast<int>(std::clamp<std::uint64_t>(system::available_memory() / 2 / piece, 1, 1024));
  const auto memory = system::reserve_pages(pieces * piece);
  pool.run(pieces, [&](int i, int) { std::memset(memory.get() + i * piece, 1, piece); });
  const auto read = [&](int i, int) { kernels.read_probe(memory.get() + i * piece, piece); };

  const std::int64_t operations = kernels.isa == Isa::scalar ? 1'000'000 : 100'000'000;
  const auto multiply = [&](int, int) { kernels.int8_probe(operations); };

  return {
      .read_bytes_per_second = tasks_per_second(pool, pieces, read) * piece,
      .int8_operations_per_second = tasks_per_second(pool, 64 * threads, multiply) * operations};
}

}  // namespace weir::cpu
