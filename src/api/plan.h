#pragma once

#include <memory>

#include "api/drafters.h"
#include "engine/settings.h"
#include "model/decoder.h"
#include "ops/device.h"
#include "weir/plan.h"

namespace weir::api {

/// An open device with nothing on it yet, and what is to go there.
struct Plan {
  Plan(const Model& model, const EngineOptions& asked, const Observer& observer = {});

  model::Precision precision() const;

  Drafters drafters;
  std::unique_ptr<ops::Device> device;
  int host_layers = 0;
  model::Capacity capacity;
  engine::Settings settings;
  EngineInfo info;
};

}  // namespace weir::api
