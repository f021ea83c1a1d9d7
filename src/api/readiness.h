#pragma once

#include <optional>
#include <string>

#include "weir/plan.h"

namespace weir::api {

/// If any weight is on a slow route: how many, why, and the remedy.
std::optional<std::string> slow_route_notice(const EngineInfo& info, Isa asked);

}  // namespace weir::api
