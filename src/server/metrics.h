#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "weir/request.h"
#include "weir/stats.h"

namespace weir::server {

/// Prometheus metrics under vLLM's names. Any thread may call these, and each is quick.
class Metrics {
 public:
  /// What the engine had done before the first request, which is not counted.
  void set_baseline(const EngineStats& stats) { baseline_ = stats; }

  void first_token(double seconds);
  void next_token(double seconds);
  /// `seconds` is from the request's arrival.
  void reply(const Reply& reply, double seconds);

  std::string render(std::string_view model, const EngineStats& stats, int in_flight,
                     std::uint64_t request_bytes) const;

 private:
  struct Histogram {
    static constexpr std::array bounds = {0.001, 0.0025, 0.005, 0.01,  0.025, 0.05, 0.1,
                                          0.25,  0.5,    1.0,   2.5,   5.0,   10.0, 20.0,
                                          40.0,  80.0,   160.0, 640.0, 2560.0};
    std::array<std::uint64_t, bounds.size() + 1> counts{};
    double sum = 0;

    void observe(double seconds);
  };

  struct Totals {
    Histogram first_token, inter_token, per_token, prefill, decode, end_to_end;
    std::map<std::string_view, std::uint64_t> finished = {{"stop", 0}, {"length", 0}, {"abort", 0}};
  };

  class Page;

  EngineStats baseline_;
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace weir::server
