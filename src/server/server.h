// The HTTP server. A request goes from transport.h through call.h, a translator in protocols/ and
// relay.h to the engine, and its reply comes back through that protocol's writer.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/options.h"
#include "weir/engine.h"

namespace weir::server {

struct Service;

class Server {
 public:
  /// Binds the address, or throws, and answers 503 until `serve`. Any thread may call `log`.
  Server(const ServerOptions& options, std::function<void(std::string_view line)> log);
  ~Server();

  /// Warms the engine and serves until SIGTERM or SIGINT, then answers the requests in flight.
  /// `notices` are for /health. The engine must end before the server does.
  void serve(Engine& engine, std::vector<std::string> notices);

 private:
  std::unique_ptr<Service> service_;
};

}  // namespace weir::server
