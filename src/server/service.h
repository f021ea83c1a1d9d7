#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/guard.h"
#include "server/metrics.h"
#include "server/models/models.h"
#include "server/options.h"
#include "server/response_store.h"
#include "server/transport.h"

namespace weir::server {

/// What all requests share. Only the I/O thread changes it, but for the parts that guard
/// themselves: the metrics, the models and the store.
struct Service {
  const ServerOptions options;
  const std::function<void(std::string_view line)> log;
  const std::int64_t started;  ///< In Unix time.
  Metrics metrics;
  Models models{metrics.registry(), log, std::bind_front(&Service::inform, this)};
  bool is_ready = false;  ///< Until then, the models are not for the I/O thread.
  ResponseStore responses;
  std::vector<std::string> notices;
  int in_flight = 0;             ///< Choices that are being prepared, waiting or running.
  std::uint32_t last_group = 0;  ///< As in Request. Each request to the server is one.
  Transport transport;
  const Guard guard{options, transport.is_loopback()};

  /// For a line that is no warning.
  void inform(std::string_view line) const {
    if (!options.is_quiet) log(line);
  }

  /// The most choices in flight.
  std::int64_t capacity() const { return std::int64_t{models.streams()} + options.queue; }
};

}  // namespace weir::server
