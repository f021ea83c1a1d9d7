// Prometheus metrics under vLLM's names. Any thread may call these, and each is quick.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "weir/request.h"
#include "weir/stats.h"

namespace prometheus {
class Registry;
}

namespace weir::server {

/// Those of one model, which outlast its unloading.
class ModelMetrics {
 public:
  ModelMetrics(prometheus::Registry& registry, const std::string& model);
  ~ModelMetrics();

  // One thread at a time calls these three. What the engine did before `loaded` is not counted.
  void loaded(const EngineStats& stats);
  void update(const EngineStats& stats);
  void unloaded(const EngineStats& stats);

  void first_token(double seconds);
  void next_token(double seconds);
  /// `seconds` is from the request's arrival.
  void reply(FinishReason reason, const Timings& timings, double seconds);

 private:
  struct Series;
  const std::unique_ptr<Series> series_;
  EngineStats counted_;
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  prometheus::Registry& registry() const { return *registry_; }

  /// In the text format. The two figures are the whole server's, so they have a model's label only
  /// if it has no other model.
  std::string render(const std::string& only_model, int in_flight,
                     std::uint64_t request_bytes) const;

 private:
  const std::unique_ptr<prometheus::Registry> registry_;
};

}  // namespace weir::server
