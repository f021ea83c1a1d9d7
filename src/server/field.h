// Reads a request's JSON, so that each refusal names its field and no field is dropped unseen.
#pragma once

#include <climits>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"
#include "server/json.h"

namespace weir::server {

class Field;

/// A request's body, and a record of what was read from it.
class Body {
 public:
  /// Throws unless `json` is an object.
  explicit Body(Json json);

  Field root();

  /// The paths that were passed over, then the top-level fields that nobody asked for.
  std::vector<std::string> ignored() const;

 private:
  friend class Field;

  Json json_;
  std::vector<std::string> asked_;
  std::vector<std::string> passed_over_;
};

/// A place in a body. A null is the same as nothing. A value of the wrong type throws an ApiError.
class Field {
 public:
  explicit operator bool() const { return value_ != nullptr; }
  bool is(Json::Kind kind) const { return value_ && value_->kind() == kind; }
  const std::string& path() const { return path_; }

  /// An object's member. Nothing has only missing members.
  Field operator[](std::string_view key) const;
  /// An array's items. Nothing has none.
  std::vector<Field> items() const;
  /// This field if it is there, else the other.
  Field otherwise(const Field& other) const { return value_ ? *this : other; }

  // These throw if the field is missing.
  const Field& required() const;
  const Json& json() const { return *required().value_; }
  const Json& object() const;
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const;

  std::string text_or(std::string_view fallback) const;
  std::optional<bool> flag() const;
  std::optional<double> number() const;
  /// Takes 1.0 for 1. With no `max`, a larger number than an int can hold is INT_MAX.
  std::optional<int> integer(int min, int max = INT_MAX) const;

  /// If the field is there, the client is told that it had no effect.
  void pass_over() const;

  /// Throws an error of the form "PATH parts...".
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw_error("invalid_value", concat(parts...));
  }

  /// Throws an error of the form "PATH is not supported: reason".
  [[noreturn]] void unsupported(std::string_view reason) const;

 private:
  friend class Body;

  Field(Body& body, const Json* value, std::string path);
  const Json& expect(Json::Kind kind, std::string_view name) const;
  [[noreturn]] void throw_error(const char* code, std::string_view predicate) const;

  Body* body_;
  const Json* value_;
  std::string path_;
};

}  // namespace weir::server
