#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.h"
#include "weir/observer.h"

namespace weir::hub {

/// Takes a body in pieces, over as many connections as it needs.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual std::uint64_t size() const = 0;  ///< The bytes held, after which a request resumes.
  virtual std::optional<std::uint64_t> length() const = 0;  ///< Of the whole, if that is known.
  /// Where the bytes that it wants end, if `length` is known.
  virtual std::optional<std::uint64_t> end() const { return length(); }
  virtual void append(std::string_view bytes) = 0;
  virtual void clear() = 0;  ///< The next bytes are the body's first.
};

/// Keeps one range of a file, even if the server sends it from its start.
class RangeSink : public Sink {
 public:
  RangeSink(std::uint64_t first, std::uint64_t end, std::uint64_t length)
      : first_(first), end_(end), length_(length), position_(first) {}

  std::uint64_t size() const override { return position_; }
  std::optional<std::uint64_t> length() const override { return length_; }
  std::optional<std::uint64_t> end() const override { return end_; }
  void append(std::string_view more) override;
  void clear() override;

  std::string bytes;

 private:
  std::uint64_t first_, end_, length_, position_;
};

struct Page {
  std::string body;
  std::string next_url;  ///< Empty on the last page.
};

enum class Retry { never, patiently };

/// GET with retries. Only the endpoint's own scheme, host and port ever see the token.
/// `what` names the thing asked for, in messages.
class HttpClient {
 public:
  HttpClient(Settings settings, Observer observer, Retry retry);

  Page get(const std::string& url, std::string_view what);
  void get(const std::string& url, std::string_view what, Sink& sink);

  /// Where the last request's redirects led.
  std::string last_url() const;

  /// A client with its own connection, and this one's token.
  HttpClient another(Observer observer) const;

  /// A relative path, fit for a URL.
  static std::string escape(std::string_view path);

 private:
  [[noreturn]] void fail_refused(long status, std::string_view what) const;
  void get_without_token(const std::string& url, std::string_view what, Sink& sink);
  std::string refusal(long status) const;

  Settings settings_;
  Observer observer_;
  Retry retry_;
  bool has_reached_hub_ = false;
  std::shared_ptr<void> curl_;
};

}  // namespace weir::hub
