#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json/json.h"

namespace weir::chat {

/// The kinds of JSON value that a parameter may have. In the XML form every value is plain text, so
/// only these tell the string "7" from the number.
class ParameterTypes {
 public:
  enum Type : unsigned {
    null = 1,
    boolean = 2,
    integer = 4,
    fraction = 8,
    string = 16,
    array = 32,
    object = 64,
    any = 127,
  };

  ParameterTypes() = default;
  /// `words` are the strings that its schema lists.
  explicit ParameterTypes(unsigned types, std::vector<std::string> words = {})
      : types_(types), words_(std::move(words)) {}

  /// Whether a value that starts like this is a string, however it goes on.
  bool must_be_string(std::string_view start) const;

  /// The value as JSON, or nothing if it is to be a string.
  std::optional<std::string> convert(std::string_view value) const;

 private:
  unsigned types_ = any;
  std::vector<std::string> words_;
};

/// What the parser needs to know of one tool. A schema that makes no sense allows anything.
class ToolSchema {
 public:
  explicit ToolSchema(std::string_view tool_json);
  static ToolSchema unknown(std::string_view name);

  const std::string& name() const { return name_; }
  const Json& parameters() const { return root_; }  ///< Null if it has none.
  bool declares(std::string_view parameter) const;
  ParameterTypes types(std::string_view parameter) const;
  std::vector<std::string> required() const;

 private:
  std::string name_;
  Json root_;
  Json object_;  ///< The root, or what it refers to.
};

}  // namespace weir::chat
