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
  Context(const Kernels& table, Topology topology, JobTrace* trace = nullptr)
      : kernels(table), pool(std::move(topology), trace), scratch(pool.size()) {}
  Context(const Kernels& table, int threads) : Context(table, Topology(threads)) {}

  /// out = norm(x), over n values.
  void normalise(const float* x, ops::Norm norm, float* out, int n) const {
    const float factor =
        norm.weights ? 1 / std::sqrt(kernels.sum_of_squares(x, n) / n + norm.epsilon) : 1;
    kernels.scale(x, factor, norm.weights, out, n);
  }

  const Kernels& kernels;
  ThreadPool pool;
  std::vector<Scratch> scratch;  ///< One for each thread, held for one task.
};

}  // namespace weir::cpu
