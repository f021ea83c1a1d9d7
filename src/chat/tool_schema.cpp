#include "chat/tool_schema.h"

#include <algorithm>
#include <span>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/tags.h"
#include "jinja/json.h"

namespace weir::chat {
namespace {

using jinja::Value;
using enum ParameterTypes::Type;

std::span<const Value> items_of(const Value& value) {
  return value.is_sequence() ? value.items() : std::span<const Value>();
}

unsigned type_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none: return null;
    case Value::Kind::boolean: return boolean;
    case Value::Kind::integer: return integer;
    case Value::Kind::real: return value.long_digits() ? integer : fraction;
    case Value::Kind::string: return string;
    case Value::Kind::list: return array;
    default: return object;
  }
}

unsigned type_named(const Value& name) {
  if (name == "string") return string;
  if (name == "integer") return integer;
  if (name == "number") return integer | fraction;
  if (name == "boolean") return boolean;
  if (name == "null") return null;
  if (name == "array") return array;
  return name == "object" ? object : any;
}

/// What a reference such as "#/$defs/Colour" names, or undefined.
Value resolve(const Value& reference, const Value& root) {
  if (!reference.is_string() || !reference.bytes().starts_with('#')) return {};
  Value target = root;
  for (std::string_view path = reference.bytes().substr(1); !path.empty();) {
    const std::size_t end = std::min(path.find('/', 1), path.size());
    target = Value(target[path.substr(1, end - 1)]);
    path.remove_prefix(end);
  }
  return target;
}

/// `visits` is how many more schemas may be looked at, since references can form rings.
unsigned types_allowed(const Value& schema, const Value& root, int& visits) {
  if (!schema.is_dict() || --visits < 0) return any;
  const auto allowed = [&](const Value& part) { return types_allowed(part, root, visits); };
  unsigned types = any;
  const auto narrow = [&](const Value& choices, const auto& types_of) {
    unsigned either = 0;
    for (const Value& choice : items_of(choices)) either |= types_of(choice);
    if (either != 0) types &= either;
  };
  if (schema["type"].is_string()) types &= type_named(schema["type"]);
  if (schema["const"].is_defined()) types &= type_of(schema["const"]);
  narrow(schema["type"], type_named);
  narrow(schema["enum"], type_of);
  narrow(schema["anyOf"], allowed);
  narrow(schema["oneOf"], allowed);
  for (const Value& part : items_of(schema["allOf"])) types &= allowed(part);
  types &= allowed(resolve(schema["$ref"], root));
  return schema["nullable"] == true ? types | null : types;
}

}  // namespace

bool ParameterTypes::must_be_string(std::string_view start) const {
  constexpr std::size_t longest_word = std::string_view("false").size();
  return types_ == string ||
         ((types_ & ~(null | boolean)) == string && start.size() > longest_word);
}

std::optional<std::string> ParameterTypes::convert(std::string_view value) const {
  std::string_view json = trim(value);
  // Qwen3.5's template shows the model Python's spellings.
  json = json == "True" ? "true" : json == "False" ? "false" : json == "None" ? "null" : json;
  const auto parsed = jinja::parse_json(json, jinja::deepest_json - 1);
  if (!parsed || ((types_ & string) && !(types_ & type_of(*parsed) & ~string))) return std::nullopt;
  return std::string(json);
}

ToolSchema::ToolSchema(std::string_view tool_json) {
  const Value tool = jinja::parse_json(replace_invalid(tool_json)).value_or(Value());
  const Value& function = tool["function"].is_dict() ? tool["function"] : tool;
  if (function["name"].is_string()) name_ = function["name"].bytes();
  root_ = function["parameters"];
  object_ = root_["properties"].is_defined() ? root_ : resolve(root_["$ref"], root_);
}

bool ToolSchema::declares(std::string_view parameter) const {
  return object_["properties"][parameter].is_defined();
}

ParameterTypes ToolSchema::types(std::string_view parameter) const {
  int visits = 200;
  const Value& schema =
      declares(parameter) ? object_["properties"][parameter] : root_["additionalProperties"];
  return ParameterTypes(types_allowed(schema, root_, visits));
}

std::vector<std::string> ToolSchema::required() const {
  std::vector<std::string> names;
  for (const Value& name : items_of(object_["required"])) {
    if (name.is_string()) names.emplace_back(name.bytes());
  }
  return names;
}

}  // namespace weir::chat
