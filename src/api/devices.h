#pragma once

#include <memory>

#include "ops/device.h"
#include "weir/options.h"

namespace weir::api {

/// Checks the options, and settles the device, the instruction set and the threads.
EngineOptions choose_hardware(EngineOptions options);

/// The options come from `choose_hardware`.
std::unique_ptr<ops::Device> open_device(const EngineOptions& options);

}  // namespace weir::api
