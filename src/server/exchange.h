#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/service.h"

namespace weir::server {

/// The answer to one request, with the headers that every answer has, its places in the queue, and
/// its line in the log. For the I/O thread. Once it is over, every call does nothing.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  using Clock = std::chrono::steady_clock;

  Exchange(Service& service, HttpHead head, Responder& responder);

  // Any thread may call these.
  const HttpHead& head() const { return head_; }
  const std::string& id() const { return id_; }
  Clock::time_point arrival() const { return arrival_; }
  bool over() const { return over_; }
  Claim& claim() const { return *claim_; }

  /// Runs `work` on another thread, as a Preparation: within the budget, in turns if it is heavy,
  /// and only for as long as the client stays. Then `after` runs here, with what it threw, or null.
  void prepare(std::function<void()> work, std::function<void(std::exception_ptr)> after);

  /// Holds this many places until it is over, or throws an ApiError.
  void hold_places(int places);

  void add_headers(const Headers& headers);
  /// Tells the client and the log of fields that had no effect. A '#' may follow the library's name
  /// for one.
  void report_ignored(std::span<const std::string> paths);
  void set_field_names(FieldNames names) { field_names_ = std::move(names); }
  /// Whatever was thrown, in the client's dialect and with its names for fields.
  ApiError explain(const std::exception_ptr& failure) const;
  /// Adds `key=value` fields to the log line. They must hold none of the request's text.
  void note(std::string_view fields);
  void note(const ApiError& error);
  void note_model(std::string_view id);

  void respond(HttpResponse response);
  void refuse(const ApiError& error);

  void begin_stream(const char* content_type);
  void write(std::string_view bytes);
  void end_stream();

  /// The client has gone.
  void abandon();

 private:
  void settle_ignored();
  void finish(int status);

  Service& service_;
  Responder& responder_;
  const std::shared_ptr<Claim> claim_;
  const HttpHead head_;
  const std::string id_;
  const Clock::time_point arrival_ = Clock::now();
  std::atomic<bool> over_ = false;
  Headers headers_;
  FieldNames field_names_;
  std::vector<std::string> ignored_;
  std::string notes_;
  int places_ = 0;
};

}  // namespace weir::server
