#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weir/conversation.h"

namespace weir::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;                           ///< 0 takes any free port.
  std::vector<std::string> api_keys;         ///< None lets anyone in, but only on loopback,
  bool no_api_key = false;                   ///< unless this is set.
  std::vector<std::string> allowed_hosts;    ///< Besides loopback's names. "*" is any.
  std::vector<std::string> allowed_origins;  ///< Besides the server's own. "*" is any.
  int queue = 256;                           ///< The most replies that wait for a stream.
  int max_body_mib = 32;                     ///< Before and after decompression.
  int client_timeout_seconds = 30;
  int keep_alive_seconds = 5;
  std::uint64_t memory = 0;              ///< For all models together. 0 is all that is free.
  int response_ttl_seconds = 24 * 3600;  ///< How long a response is stored. 0 stores none.
  bool is_quiet = false;  ///< The log has only warnings, and requests that the server failed.
  bool keep_billing_line = false;
  Departures departures;
  std::optional<double> decision_temperature;  ///< As in DecisionRequest.
  int image_pixels = 0;  ///< A larger image is scaled down to this area. 0 is the usual one.

  std::size_t max_body_bytes() const { return std::size_t{1 << 20} * max_body_mib; }
};

}  // namespace weir::server
