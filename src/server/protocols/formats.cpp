// What the answer must be, in the protocols' words and in those of vLLM, SGLang and llama.cpp.
#include <cctype>

#include "server/protocols/reading.h"

namespace weir::server {
namespace {

using Kind = ResponseFormat::Kind;

ResponseFormat from_schema(const Cursor& schema) {
  return {Kind::json_schema, schema.is_string() ? schema.text() : schema.value().dump()};
}

ResponseFormat from_pattern(const Cursor& pattern) { return {Kind::pattern, pattern.text()}; }

ResponseFormat from_choices(const Cursor& choices) {
  std::string pattern;
  for (const Cursor& choice : choices.items()) {
    for (const char letter : choice.text()) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(letter) != std::string_view::npos)
        pattern += '\\';
      pattern += letter;
    }
    pattern += '|';
  }
  pattern.pop_back();
  return {Kind::pattern, pattern};
}

ResponseFormat any_object(const Cursor&) { return {Kind::json_object}; }

ResponseFormat from_protocol(const Cursor& format, const Cursor& holder, bool strict) {
  if (!stands_for("response_format", format)) return {};
  const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return {};
  const Cursor schema = either(holder["schema"], format["schema"]);
  if (type == "json_object" && !schema) return {Kind::json_object};
  allow(holder, {"name"});
  Json whole = schema.required().value();
  if (const Cursor description = holder["description"]; description && whole.is_object()) {
    std::string text = description.text();
    add_paragraph(text, whole["description"].text());
    whole.add("description", text);
  }
  return {Kind::json_schema, whole.dump(), holder["strict"].boolean_or(strict)};
}

}  // namespace

ResponseFormat read_format(const Cursor& body, const Cursor& format, const Cursor& holder,
                           bool strict) {
  ResponseFormat found = from_protocol(format, holder, strict);
  const Cursor outputs = body["structured_outputs"];
  for (const char* key : {"grammar", "structural_tag"}) {
    if (outputs[key]) unsupported(outputs[key], "use a JSON schema or a regular expression");
  }
  const std::pair<Cursor, ResponseFormat (*)(const Cursor&)> dialects[] = {
      {outputs["json"], from_schema},       {body["guided_json"], from_schema},
      {body["json_schema"], from_schema},   {outputs["regex"], from_pattern},
      {body["guided_regex"], from_pattern}, {body["regex"], from_pattern},
      {outputs["choice"], from_choices},    {body["guided_choice"], from_choices},
      {outputs["json_object"], any_object}};
  for (const auto& [field, read] : dialects) {
    if (!field.value().truthy()) continue;
    if (found.kind != Kind::text) field.refuse("is a second format for the answer; give one");
    found = read(stands_for("response_format", field));
  }
  return found;
}

}  // namespace weir::server
