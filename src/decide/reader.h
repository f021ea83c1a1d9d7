// The System One request, from its JSON.
#pragma once

#include "decide/passages.h"

namespace weir::decide {

/// The root of a request or of a task. Its faults are thrown as `request_error`s.
Cursor parse_request(std::string_view text);

/// A request that has passed `check`. `root` has the state and the images.
DecisionRequest read_request(const Cursor& root, const std::vector<Cursor>& questions,
                             const Parts& parts = {});

}  // namespace weir::decide
