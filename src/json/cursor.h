// Reads a JSON document so that every error names its field.
#pragma once

#include <climits>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "json/json.h"

namespace weir::json {

class Cursor;

/// What is wrong with a field.
struct Fault {
  const char* code;      ///< Pydantic's name for it: "missing", "string_type", "value_error", ...
  std::string problem;   ///< Follows the field's path in a message: "is required".
  std::string expected;  ///< If the value is of the wrong type or range: "a string".
};

/// A parsed text, and the error that a fault in it becomes.
class Document {
 public:
  explicit Document(Json root) : root_(std::move(root)) {}
  virtual ~Document() = default;

  const Json& root() const { return root_; }

  virtual std::exception_ptr error(const Cursor& at, const Fault& fault) const = 0;

  /// Called whenever an object is asked for a member, which is null if it has none such.
  virtual void on_read(const Json& /*object*/, const Json& /*member*/) {}

 private:
  Json root_;
};

/// A position in a document, which it keeps alive. The field there may be missing, and a null
/// counts as missing. Asking for the wrong type throws the document's error.
class Cursor {
 public:
  explicit Cursor(std::shared_ptr<Document> document);

  Document& document() const { return *document_; }
  FieldPath path() const;
  /// The key of an object's member.
  const std::string& key() const;

  explicit operator bool() const { return !value_->is_null(); }
  /// JSON's null if the field is missing.
  const Json& value() const { return *value_; }
  bool is_string() const { return value().is_string(); }
  bool is_array() const { return value().is_array(); }
  bool is_object() const { return value().is_object(); }

  // A missing field reads as an empty object or array.
  Cursor operator[](std::string_view key) const;
  std::vector<Cursor> members() const;
  std::vector<Cursor> items() const;

  /// `other` if only that is there, else this field.
  Cursor or_else(const Cursor& other) const { return *this || !other ? *this : other; }

  // These throw if the field is missing.
  const Cursor& required() const;
  const Json& object() const;
  const std::string& text() const;
  const std::string& one_of(std::span<const std::string_view> choices) const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const {
    return one_of(std::span(choices));
  }
  bool boolean() const;
  double number() const;
  std::int64_t integer(std::int64_t min, std::int64_t max) const;  ///< Takes 1.0 for 1.

  std::string text_or(std::string_view absent) const {
    return *this ? text() : std::string(absent);
  }
  bool boolean_or(bool absent) const { return *this ? boolean() : absent; }
  double number_or(double absent) const { return *this ? number() : absent; }

  std::optional<bool> optional_boolean() const;
  std::optional<double> optional_number() const;
  /// With no `max`, a number too large for an int reads as INT_MAX.
  std::optional<int> optional_int(int min, int max = INT_MAX) const;

  [[noreturn]] void fail(const Fault& fault) const;

  /// Throws a "value_error" whose problem is the parts, joined.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail({"value_error", concat(parts...)});
  }

 private:
  /// Siblings share their parent's path, whose keys may be long.
  struct Step {
    std::shared_ptr<const Step> parent;
    FieldPath::value_type name;
  };

  Cursor child(const Json& value, FieldPath::value_type name) const;
  const Json& expect(Json::Kind kind) const;
  [[noreturn]] void refuse_number(const std::string& expected) const;

  std::shared_ptr<Document> document_;
  const Json* value_;
  std::shared_ptr<const Step> step_;  ///< Null at the root.
};

}  // namespace weir::json

namespace weir {
using json::Cursor;
}  // namespace weir
