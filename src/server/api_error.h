#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "json/json.h"

namespace weir::server {

/// Whose error shape a client expects.
enum class Dialect { openai, anthropic, typesafe };

/// The library's name for a setting and a protocol's, where they differ.
using FieldNames = std::vector<std::pair<std::string_view, std::string>>;

/// A refusal or a failure, before it takes a protocol's shape.
class ApiError : public std::runtime_error {
 public:
  /// `code` is a constant for programs and the log. `param` is the path of the field at fault.
  ApiError(int status, const char* code, const std::string& message, std::string param = {})
      : std::runtime_error(message), status_(status), code_(code), param_(std::move(param)) {}

  /// Whatever was thrown, with the status that fits it.
  static ApiError from(const std::exception_ptr& failure, const FieldNames& names = {});

  int status() const { return status_; }
  const char* code() const { return code_; }
  const std::string& param() const { return param_; }

  /// The body of a response, or of an error event.
  Json body(Dialect dialect) const;

 private:
  int status_;
  const char* code_;
  std::string param_;
};

}  // namespace weir::server
