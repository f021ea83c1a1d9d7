#pragma once

#include <memory>
#include <string>

#include "ops/device.h"
#include "weir/options.h"

namespace weir::api {

/// Checks the options, and settles the processor's instruction set and threads.
EngineOptions choose_hardware(EngineOptions options);

struct OpenDevice {
  std::unique_ptr<ops::Device> device;
  DeviceKind kind;
  std::string reason;  ///< Why `auto` took this one, on a machine that has an NVIDIA driver.
};

/// The options come from `choose_hardware`. Only `auto` falls back from a GPU to the processor.
OpenDevice open_device(const EngineOptions& options);

}  // namespace weir::api
