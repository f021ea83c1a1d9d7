#pragma once

#include <cmath>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "cpu/runtime/scratch.h"
#include "cpu/runtime/thread_pool.h"
#include "ops/linear.h"

namespace weir::cpu {

/// What every operation works with. All float arithmetic happens inside the pool's tasks, where the
/// treatment of denormals is fixed.
struct Context {
  Context(const Kernels& table, std::shared_ptr<ThreadPool> threads)
      : kernels(table), pool(*threads), scratch(pool.size()), share_of_pool(std::move(threads)) {}
  Context(const Kernels& table, Topology topology, JobTrace* trace = nullptr)
      : Context(table, std::make_shared<ThreadPool>(std::move(topology), trace)) {}
  Context(const Kernels& table, int threads) : Context(table, Topology(threads)) {}

  /// out = norm(x), over n values.
  void normalise(const float* x, ops::Norm norm, float* out, int n) const {
    if (!norm.weights) return kernels.scale(x, 1, nullptr, out, n);
    for (int at = 0, size = n / norm.groups; at < n; at += size) {
      const float factor =
          1 / std::sqrt(kernels.sum_of_squares(x + at, size) / size + norm.epsilon);
      kernels.scale(x + at, factor, norm.weights + at, out + at, size);
    }
  }

  const Kernels& kernels;
  ThreadPool& pool;
  std::vector<Scratch> scratch;  ///< One for each thread, held for one task.
  const std::shared_ptr<ThreadPool> share_of_pool;
};

}  // namespace weir::cpu
