#pragma once

#include <exception>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "json/json.h"
#include "weir/error.h"

namespace weir::server {

/// Whose error shape a client expects.
enum class Dialect { openai, anthropic, typesafe, ollama };

/// The path of the field that the client sent, by the library's name for it.
using FieldNames = std::map<std::string, std::string>;

/// A refusal or a failure, before it takes a protocol's shape.
class ApiError : public std::runtime_error {
 public:
  /// `code` is a constant for programs and the log. `param` is the path of the field at fault.
  ApiError(int status, const char* code, const std::string& message, std::string param = {})
      : std::runtime_error(message), status_(status), code_(code), param_(std::move(param)) {}

  /// Whatever was thrown, with the status that fits it.
  static ApiError from(const std::exception_ptr& failure, Dialect dialect = Dialect::openai,
                       const FieldNames& names = {});

  int status() const { return status_; }
  const char* code() const { return code_; }
  const std::string& param() const { return param_; }

  /// The body of a response, or of an error event.
  Json body(Dialect dialect) const;

 private:
  int status_;
  const char* code_;
  std::string param_;
  std::optional<FieldPath> location_;  ///< Of a fault in a decision's request.
};

}  // namespace weir::server
