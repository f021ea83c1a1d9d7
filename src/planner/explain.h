// The planner's choices and refusals, in words.
#pragma once

#include <string>
#include <vector>

#include "planner/plan.h"

namespace weir::planner {

/// A sentence for each thing that memory cost the plan.
std::vector<std::string> notices(const Plan& plan, const Sizes& sizes, const Asked& asked,
                                 const Room& room);

/// Why `fit` gave nothing: the sizes, and the options that would fit.
std::string refusal(const Sizes& sizes, const Asked& asked, const Room& room);

}  // namespace weir::planner
