// The HTTP server. A request goes from transport.h through call.h, a translator in protocols/ and
// relay.h to a model in models/, and its reply comes back through that protocol's writer.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/models/spec.h"
#include "server/options.h"

namespace weir::server {

struct Service;

class Server {
 public:
  /// Binds the address, or throws, and answers 503 until `serve`. Any thread may call `log`.
  Server(const ServerOptions& options, std::function<void(std::string_view line)> log);
  ~Server();

  /// Serves these models until SIGTERM or SIGINT, then answers the requests in flight. The observer
  /// hears the progress of downloads, and of a lone model's first load.
  void serve(std::vector<ModelSpec> models, const Observer& observer);

 private:
  std::unique_ptr<Service> service_;
};

}  // namespace weir::server
