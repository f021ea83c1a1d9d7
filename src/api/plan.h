#pragma once

#include <memory>

#include "model/decoder.h"
#include "ops/device.h"
#include "weir/plan.h"

namespace weir::api {

/// An open device with nothing on it yet, and what is to go there.
struct Plan {
  Plan(const Model& model, const EngineOptions& asked);

  std::unique_ptr<ops::Device> device;
  model::Capacity capacity;
  EngineInfo info;
};

}  // namespace weir::api
