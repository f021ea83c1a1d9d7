#pragma once

#include <exception>
#include <functional>
#include <future>
#include <utility>

namespace weir::api {

/// A result that the engine's thread will give: to a listener first, and then to whoever waits.
/// The listener is dropped at the end, since it may hold the object that holds this.
template <class T>
class Pending {
 public:
  Pending() = default;
  Pending(std::function<void(const T&)> on_value,
          std::function<void(std::exception_ptr)> on_failure)
      : on_value_(std::move(on_value)), on_failure_(std::move(on_failure)) {}

  /// If the listener throws, so does this, and the result is still to be rejected.
  void resolve(T value) {
    if (on_value_) on_value_(value);
    forget_listener();
    promise_.set_value(std::move(value));
  }

  void reject(std::exception_ptr failure) noexcept {
    try {
      if (on_failure_) on_failure_(failure);
    } catch (...) {
      // The first failure is the one to report.
    }
    forget_listener();
    promise_.set_exception(std::move(failure));
  }

  T wait() const { return result_.get(); }

 private:
  void forget_listener() {
    on_value_ = nullptr;
    on_failure_ = nullptr;
  }

  std::function<void(const T&)> on_value_;
  std::function<void(std::exception_ptr)> on_failure_;
  std::promise<T> promise_;
  const std::shared_future<T> result_ = promise_.get_future();
};

}  // namespace weir::api
