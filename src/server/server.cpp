#include "server/server.h"

#include "base/error.h"
#include "server/call.h"
#include "server/protocols/writing.h"
#include "server/service.h"

namespace weir::server {
namespace {

TransportOptions transport_options(const ServerOptions& options) {
  return {options.host, options.port, options.max_body_bytes(),
          std::chrono::seconds(options.client_timeout_seconds),
          std::chrono::seconds(options.keep_alive_seconds)};
}

}  // namespace

Server::Server(const ServerOptions& options, std::function<void(std::string_view)> log)
    : service_(new Service{.options = options,
                           .log = std::move(log),
                           .started = unix_time(),
                           .transport = Transport(transport_options(options))}) {
  Service& service = *service_;
  const bool is_open = !service.transport.is_loopback() && options.api_keys.empty();
  if (is_open && !options.no_api_key) {
    fail(ErrorKind::invalid_argument, "anyone who can reach ", quote(options.host),
         " could use the server; set --api-key or WEIR_API_KEY, or allow that with --no-api-key");
  }
  service.inform(concat("listening on ", service.transport.url()));
  if (is_open) {
    service.notices.emplace_back("warning: anyone who can reach this address can use the server");
    service.log(service.notices.back());
  }
  service.transport.start([&service](HttpHead head, Responder& responder) {
    return make_call(service, std::move(head), responder);
  });
}

Server::~Server() {
  service_->transport.stop();
  service_->transport.wait();
  service_->models.residence().stop();  // Cancelled requests still post to the transport.
}

void Server::serve(std::vector<ModelSpec> models, const Observer& observer) {
  Service& service = *service_;
  service.models.start(std::move(models), service.options.memory, observer);
  service.transport.post([&] {
    service.transport.drain_on_signal([&] {
      service.inform(concat("stopping after the ", service.in_flight,
                            " replies in flight; a second signal ends them"));
    });
    const std::uint64_t bytes = service.models.request_bytes();
    const std::uint64_t stored = service.options.response_ttl_seconds > 0 ? bytes / 8 : 0;
    service.responses.set_limits(stored,
                                 std::chrono::seconds(service.options.response_ttl_seconds));
    service.transport.budget().set_limit(bytes - stored);
    service.is_ready = true;
    service.inform(concat(service.models.ready_line(), " url=", service.transport.url()));
  });
  service.transport.wait();
}

}  // namespace weir::server
