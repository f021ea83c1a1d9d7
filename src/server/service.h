#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/guard.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/transport.h"
#include "weir/engine.h"

namespace weir::server {

/// What all requests share. Only the I/O thread changes it, but for the metrics.
struct Service {
  const ServerOptions options;
  const std::function<void(std::string_view line)> log;
  const std::int64_t started;  ///< In Unix time.
  Metrics metrics;
  Engine* engine = nullptr;  ///< Set once, when it is warm.
  std::vector<std::string> notices;
  int in_flight = 0;             ///< Choices that are being prepared, waiting or running.
  std::uint32_t last_group = 0;  ///< As in Request. Each request to the server is one.
  Transport transport;
  const Guard guard{options, transport.is_loopback()};

  /// The most choices in flight.
  std::int64_t capacity() const {
    return std::int64_t{engine->info().options.streams} + options.queue;
  }
};

}  // namespace weir::server
