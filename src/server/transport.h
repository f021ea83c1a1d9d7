// HTTP/1.1 on one thread, the I/O thread. Boost stays behind this interface.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/api_error.h"
#include "server/budget.h"
#include "server/http.h"
#include "server/workers.h"

namespace weir::server {

/// Sends the answer to one request: `respond`, or a stream. For the I/O thread only, and not to be
/// used after the answer has ended or the client has hung up. No call blocks.
class Responder {
 public:
  virtual void respond(const HttpResponse& response) = 0;
  virtual void begin_stream(const Headers& headers) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual void end_stream() = 0;

  /// The request's memory. It has the body already, and will have what is unsent.
  virtual std::shared_ptr<Claim> claim() const = 0;

 protected:
  ~Responder() = default;
};

/// Follows one request, on the I/O thread. It hears nothing more once its answer has ended.
class Receiver {
 public:
  virtual ~Receiver() = default;

  /// The head is sound. To answer now refuses the body.
  virtual void on_head() = 0;
  virtual void on_body(std::string body) = 0;
  /// The request is malformed, too large or too slow, perhaps before its head is whole. Answer now.
  virtual void on_fault(const ApiError& error) = 0;
  /// The stream has been quiet for `keep_alive`.
  virtual void on_silence() = 0;
  /// The client has gone, or has stopped reading.
  virtual void on_hang_up() = 0;
};

struct TransportOptions {
  std::string host;
  int port = 0;
  std::size_t max_body_bytes = 0;
  std::chrono::seconds client_timeout{};
  std::chrono::seconds keep_alive{};
};

class Transport {
 public:
  using Accept = std::function<std::shared_ptr<Receiver>(HttpHead, Responder&)>;

  /// Binds the address, or throws.
  explicit Transport(const TransportOptions& options);
  ~Transport();

  std::string url() const;
  bool is_loopback() const;

  /// Starts the I/O thread, which calls `accept` for each request.
  void start(Accept accept);

  /// From now on, SIGTERM or SIGINT calls `on_drain`, takes no more requests, and stops when those
  /// in flight are answered. A second signal hangs up on them.
  void drain_on_signal(std::function<void()> on_drain);

  /// Returns when the transport has stopped, and none of its threads runs.
  void wait();
  void stop();

  /// Runs `work` on the I/O thread, in order. Any thread may call these.
  void post(std::function<void()> work);
  Workers& workers() const;
  Budget& budget() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace weir::server
