#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <optional>

#include "server/metrics.h"
#include "server/models/spec.h"
#include "weir/engine.h"

namespace weir::server {

/// What is known of a model, whether or not it is loaded.
struct Card {
  ModelInfo model;
  EngineInfo plan;
  std::vector<std::string> notices;
};

/// Keeps a model loaded. Any thread may drop it.
using Lease = std::shared_ptr<Engine>;

class ServedModel {
 public:
  using Clock = std::chrono::steady_clock;

  ServedModel(ModelSpec given, prometheus::Registry& registry)
      : spec(std::move(given)), metrics(registry, spec.id) {}

  const ModelSpec spec;
  ModelMetrics metrics;

 private:
  friend class Residence;  // Its mutex guards all of these.

  std::shared_ptr<const Card> card_ = std::make_shared<Card>();
  std::unique_ptr<Engine> engine_;
  int leases_ = 0;
  Clock::time_point last_used_;
  KeepAlive keep_alive_ = spec.keep_alive;
  bool is_leaving_ = false;  ///< Another model needs its room, so it takes no new request.
  std::exception_ptr failure_;
  Clock::time_point failed_at_;
};

}  // namespace weir::server
