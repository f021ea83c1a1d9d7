#pragma once

#include <chrono>

#include "weir/engine.h"

namespace weir::bench {

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The seconds that an engine with `profile` has spent in its model's operations.
inline double operations(const Engine& engine) {
  double seconds = 0;
  for (const OperationTime& time : engine.profile()) seconds += time.seconds;
  return seconds;
}

}  // namespace weir::bench
