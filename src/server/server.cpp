#include "server/server.h"

#include "base/error.h"
#include "server/call.h"
#include "server/protocols/writing.h"
#include "server/service.h"
#include "weir/decide.h"

namespace weir::server {
namespace {

TransportOptions transport_options(const ServerOptions& options) {
  return {options.host, options.port, options.max_body_bytes(),
          std::chrono::seconds(options.client_timeout_seconds),
          std::chrono::seconds(options.keep_alive_seconds)};
}

/// Touches every weight, and shows that the model runs, before a client is told so.
void warm_up(Engine& engine) {
  if (engine.model().info().decider) {
    submit(engine, {.questions = {Question()}, .cache_salt = "warm-up " + random_id()}).wait();
    return;
  }
  engine.generate({.prompt = {.tokens = {0}},
                   .max_tokens = 2,
                   .ignore_eos = true,
                   .cache_salt = "warm-up " + random_id()});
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
  service.log(concat("listening on ", service.transport.url()));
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
}

void Server::serve(Engine& engine, std::vector<std::string> notices) {
  Service& service = *service_;
  warm_up(engine);
  service.transport.post([&] {
    service.transport.drain_on_signal([&] {
      service.log(concat("stopping after the ", service.in_flight,
                         " replies in flight; a second signal ends them"));
    });
    service.notices.insert(service.notices.end(), notices.begin(), notices.end());
    service.metrics.set_baseline(engine.stats());
    service.transport.budget().set_limit(engine.info().request_bytes);
    service.engine = &engine;
    service.log(concat(ready_line(engine.info()), " url=", service.transport.url()));
  });
  service.transport.wait();
}

}  // namespace weir::server
