#pragma once

#include <map>
#include <string>

#include "checkpoint/tensors.h"

namespace weir::quantiser {

/// 4 or 8 for each matrix, by name.
using BitPlan = std::map<std::string, int>;

/// Starts every matrix at 4 bits, and raises them to 8 in order of need while the mean, with scales
/// and with a tied embedding counted once, stays within `bits_per_weight`. An MTP head is no part
/// of that mean: it only drafts, and has 4 bits unless the whole model has 8.
BitPlan plan_bits(const checkpoint::Config& config, double bits_per_weight);

}  // namespace weir::quantiser
