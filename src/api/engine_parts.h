#pragma once

#include <mutex>

#include "api/setup.h"
#include "engine/worker.h"
#include "model/decoder.h"
#include "weir/engine.h"

namespace weir {

struct Engine::Parts {
  Parts(const Model& opened, const EngineOptions& options, const Observer& observer);

  const api::Setup setup;
  model::Decoder decoder;
  engine::Worker worker;
  std::once_flag pooling_notice;
};

inline Engine::Parts& parts_of(Engine& engine) { return *engine.parts_; }

}  // namespace weir
