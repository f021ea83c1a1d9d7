#include "cuda/self_check.h"

#include "base/error.h"

namespace weir::cuda {

std::string self_check(std::span<const ops::ConformanceCase> cases, ops::Device& device,
                       Queue& queue) {
  std::bitset<kernel_count> cleared;
  queue.take_launched();
  for (const ops::ConformanceCase& test_case : cases) {
    std::string problem;
    try {
      problem = disagreement(test_case, device);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::internal) throw;
      problem = error.what();
    }
    const auto launched = queue.take_launched();
    if (problem.empty()) {
      cleared |= launched;
      continue;
    }
    const auto suspects = (launched & ~cleared).any() ? launched & ~cleared : launched;
    std::string names;
    for (int i = 0; i < kernel_count; ++i) {
      if (suspects[i]) names += concat(names.empty() ? "" : " or ", kernel_table[i].name);
    }
    return concat("the kernel ", names, " fails its self-check (", problem, ')');
  }
  return {};
}

}  // namespace weir::cuda
