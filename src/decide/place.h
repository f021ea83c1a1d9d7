#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "decide/request.h"
#include "jinja/value.h"

namespace weir::decide {

/// A place in a request's JSON, which may hold nothing. A null is the same as nothing. Asking for
/// the wrong kind of value throws a DecisionError.
class Place {
 public:
  using Value = jinja::Value;

  /// The root of a text, read as Python reads it: a repeated key keeps its first place and its last
  /// value.
  static Place parse(std::string_view json);

  explicit operator bool() const { return !value_.is_nothing(); }
  const Value& value() const { return value_; }
  /// The key under which an object holds this.
  const std::string& key() const { return std::get<std::string>(trail_->step); }

  /// An object's member. Nothing has only missing members, and no members or items to list.
  Place operator[](std::string_view key) const;
  std::vector<Place> members() const;
  std::vector<Place> items() const;

  const Place& required() const;
  std::string_view string() const;

  template <class... Parts>
  [[noreturn]] void refuse(const char* type, const Parts&... parts) const {
    decide::refuse(location(), type, parts...);
  }

 private:
  using Step = DecisionError::Location::value_type;

  /// Members share the way to their parent, whose keys may be long.
  struct Trail {
    std::shared_ptr<const Trail> parent;
    Step step;
  };

  Place(Value value, std::shared_ptr<const Trail> trail);
  Place child(const Value& value, Step step) const;
  DecisionError::Location location() const;
  void expect(Value::Kind kind, const char* type, std::string_view name) const;

  Value value_;
  std::shared_ptr<const Trail> trail_;  ///< Null at the root.
};

}  // namespace weir::decide
