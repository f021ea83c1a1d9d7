// The System One request, from its JSON.
#pragma once

#include "decide/passages.h"

namespace weir::decide {

/// A request that has passed `check`. `root` has the state and the images.
DecisionRequest read_request(const Place& root, const std::vector<Place>& questions,
                             const Parts& parts = {});

}  // namespace weir::decide
