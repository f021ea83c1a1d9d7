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
  virtual void append(std::string_view bytes) = 0;
  virtual void clear() = 0;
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

  /// A relative path, fit for a URL.
  static std::string escape(std::string_view path);

 private:
  [[noreturn]] void fail_refused(long status, std::string_view what) const;

  Settings settings_;
  Observer observer_;
  Retry retry_;
  bool has_reached_hub_ = false;
  std::shared_ptr<void> curl_;
};

}  // namespace weir::hub
