#include "chat/tool_schema.h"

#include <algorithm>
#include <span>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/tags.h"
#include "json/parse.h"

namespace weir::chat {
namespace {

using enum ParameterTypes::Type;

std::span<const Json> items_of(const Json& value) {
  return value.is_array() ? value.items() : std::span<const Json>();
}

unsigned type_of(const Json& value) {
  switch (value.kind()) {
    case Json::Kind::null: return null;
    case Json::Kind::boolean: return boolean;
    case Json::Kind::number: return value.is_integer() ? integer : fraction;
    case Json::Kind::string: return string;
    case Json::Kind::array: return array;
    default: return object;
  }
}

unsigned type_named(const Json& type) {
  const std::string& name = type.text();
  if (name == "string") return string;
  if (name == "integer") return integer;
  if (name == "number") return integer | fraction;
  if (name == "boolean") return boolean;
  if (name == "null") return null;
  if (name == "array") return array;
  return name == "object" ? object : any;
}

/// What a reference such as "#/$defs/Colour" names, or null.
Json resolve(const Json& reference, const Json& root) {
  if (!reference.is_string() || !reference.text().starts_with('#')) return {};
  Json target = root;
  for (auto path = std::string_view(reference.text()).substr(1); !path.empty();) {
    const std::size_t end = std::min(path.find('/', 1), path.size());
    target = Json(target[path.substr(1, end - 1)]);
    path.remove_prefix(end);
  }
  return target;
}

/// `visits` is how many more schemas may be looked at, since references can form rings.
unsigned types_allowed(const Json& schema, const Json& root, int& visits) {
  if (!schema.is_object() || --visits < 0) return any;
  const auto allowed = [&](const Json& part) { return types_allowed(part, root, visits); };
  unsigned types = any;
  const auto narrow = [&](const Json& choices, const auto& types_of) {
    unsigned either = 0;
    for (const Json& choice : items_of(choices)) either |= types_of(choice);
    if (either != 0) types &= either;
  };
  if (schema["type"].is_string()) types &= type_named(schema["type"]);
  if (const Json* constant = schema.find("const")) types &= type_of(*constant);
  narrow(schema["type"], type_named);
  narrow(schema["enum"], type_of);
  narrow(schema["anyOf"], allowed);
  narrow(schema["oneOf"], allowed);
  for (const Json& part : items_of(schema["allOf"])) types &= allowed(part);
  types &= allowed(resolve(schema["$ref"], root));
  return schema["nullable"].truthy() ? types | null : types;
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
  json::Limits limits = json::strict_limits;
  --limits.max_depth;  // The value goes inside the object of arguments.
  const auto parsed = json::try_parse(json, limits);
  if (!parsed || ((types_ & string) && !(types_ & type_of(*parsed) & ~string))) return std::nullopt;
  return std::string(json);
}

ToolSchema::ToolSchema(std::string_view tool_json) {
  const Json tool = json::try_parse(replace_invalid(tool_json)).value_or(Json());
  const Json& function = tool["function"].is_object() ? tool["function"] : tool;
  if (function["name"].is_string()) name_ = function["name"].text();
  root_ = function["parameters"];
  object_ = root_.find("properties") ? root_ : resolve(root_["$ref"], root_);
}

bool ToolSchema::declares(std::string_view parameter) const {
  return object_["properties"].find(parameter) != nullptr;
}

ParameterTypes ToolSchema::types(std::string_view parameter) const {
  int visits = 200;
  const Json& schema =
      declares(parameter) ? object_["properties"][parameter] : root_["additionalProperties"];
  return ParameterTypes(types_allowed(schema, root_, visits));
}

std::vector<std::string> ToolSchema::required() const {
  std::vector<std::string> names;
  for (const Json& name : items_of(object_["required"])) {
    if (name.is_string()) names.emplace_back(name.text());
  }
  return names;
}

}  // namespace weir::chat
