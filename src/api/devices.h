#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/device.h"
#include "weir/options.h"

namespace weir::api {

/// Checks the options, and settles the processor's instruction set and threads.
EngineOptions choose_hardware(EngineOptions options);

struct OpenDevice {
  std::unique_ptr<ops::Device> device;
  DeviceKind kind = DeviceKind::cpu;
  std::string finding;  ///< As EngineInfo::gpu.
  std::vector<std::string> notices;
};

/// The options come from `choose_hardware`. Only `auto` falls back from a GPU to the processor.
OpenDevice open_device(const EngineOptions& options);

}  // namespace weir::api
