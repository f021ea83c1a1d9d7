#include "chat/tool_schema.h"

#include <algorithm>
#include <functional>
#include <span>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/json_mender.h"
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

/// Follows references and unions, but only so far, since they can form rings.
class TypeReader {
 public:
  explicit TypeReader(const Json& root) : root_(root) {}

  std::vector<std::string> words;

  unsigned of_value(const Json& schema) {
    if (!schema.is_object() || --visits_ < 0) return any;
    unsigned types =
        combined(schema, [&](const Json& part) { return of_value(part); }).value_or(any);
    const auto narrow = [&](std::span<const Json> choices, const auto& types_of) {
      unsigned either = 0;
      for (const Json& choice : choices) either |= types_of(choice);
      if (either != 0) types &= either;
    };
    const auto listed = [&](const Json& value) {
      if (value.is_string()) words.push_back(value.text());
      return type_of(value);
    };
    if (schema["type"].is_string()) types &= type_named(schema["type"]);
    if (const Json* constant = schema.find("const")) types &= listed(*constant);
    narrow(items_of(schema["type"]), type_named);
    narrow(items_of(schema["enum"]), listed);
    return schema["nullable"].truthy() ? types | null : types;
  }

  /// Nothing if no part of the object's schema declares it.
  std::optional<unsigned> of_property(const Json& schema, std::string_view name) {
    if (!schema.is_object() || --visits_ < 0) return std::nullopt;
    const auto types = combined(schema, [&](const Json& part) { return of_property(part, name); });
    const Json* own = schema["properties"].find(name);
    return own ? of_value(*own) & types.value_or(any) : types;
  }

 private:
  using Read = std::function<std::optional<unsigned>(const Json&)>;

  /// Of the schemas that this one applies to the same value.
  std::optional<unsigned> combined(const Json& schema, const Read& read) {
    std::optional<unsigned> all;
    const auto narrow = [&](std::optional<unsigned> types) {
      if (types) all = all.value_or(any) & *types;
    };
    narrow(read(resolve(schema["$ref"], root_)));
    for (const Json& part : items_of(schema["allOf"])) narrow(read(part));
    for (const char* key : {"anyOf", "oneOf"}) {
      std::optional<unsigned> either;
      for (const Json& part : items_of(schema[key])) {
        if (const auto types = read(part)) either = either.value_or(0) | *types;
      }
      narrow(either);
    }
    return all;
  }

  const Json& root_;
  int visits_ = 400;
};

}  // namespace

bool ParameterTypes::must_be_string(std::string_view start) const {
  constexpr std::size_t longest_word = std::string_view("false").size();
  if (!words_.empty() && (start.empty() || start.starts_with('"'))) return false;
  return types_ == string ||
         ((types_ & ~(null | boolean)) == string && start.size() > longest_word);
}

std::optional<std::string> ParameterTypes::convert(std::string_view value) const {
  std::string json(trim(value));
  // Qwen3.5's template shows the model Python's spellings.
  if (json == "True" || json == "False" || json == "None")
    json = json == "None" ? "null" : lower_case(json);
  if (!(types_ & string) && (json.ends_with(']') || json.ends_with('}'))) json = mend_json(json);
  json::Limits limits = json::strict_limits;
  --limits.max_depth;  // The value goes inside the object of arguments.
  const auto parsed = json::try_parse(json, limits);
  if (!parsed) return std::nullopt;
  const auto is_listed = [&](std::string_view word) {
    return std::ranges::count(words_, word) > 0;
  };
  const bool is_quoted_word =
      value.starts_with('"') && is_listed(parsed->text()) && !is_listed(value);
  if (is_quoted_word || !(types_ & string) || (types_ & type_of(*parsed) & ~string)) return json;
  return std::nullopt;
}

ToolSchema::ToolSchema(std::string_view tool_json) {
  const Json tool = json::try_parse(replace_invalid(tool_json)).value_or(Json());
  const Json& function = tool["function"].is_object() ? tool["function"] : tool;
  if (function["name"].is_string()) name_ = function["name"].text();
  root_ = function["parameters"];
  object_ = root_.find("properties") ? root_ : resolve(root_["$ref"], root_);
}

ToolSchema ToolSchema::unknown(std::string_view name) {
  return ToolSchema(Json::object({{"name", name}}).dump());
}

bool ToolSchema::declares(std::string_view parameter) const {
  return TypeReader(root_).of_property(root_, parameter).has_value();
}

ParameterTypes ToolSchema::types(std::string_view parameter) const {
  TypeReader reader(root_);
  const auto declared = reader.of_property(root_, parameter);
  const unsigned types = declared ? *declared : reader.of_value(root_["additionalProperties"]);
  return ParameterTypes(types, std::move(reader.words));
}

std::vector<std::string> ToolSchema::required() const {
  std::vector<std::string> names;
  for (const Json& name : items_of(object_["required"])) {
    if (name.is_string()) names.emplace_back(name.text());
  }
  return names;
}

}  // namespace weir::chat
