// What a GPU is held to. These need no test framework, so the same ones run on the stand-in in CI
// and on a bare GPU host.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cuda/device.h"

namespace weir::test {

struct Check {
  std::string name;
  /// Makes its devices from these options. Returns what is wrong, or nothing.
  std::function<std::string(cuda::Options)> run;
  bool needs_cublas = false;
};

std::vector<Check> gpu_checks();

/// At the sizes of real models, which would take the stand-in hours.
std::vector<Check> large_gpu_checks();

}  // namespace weir::test
