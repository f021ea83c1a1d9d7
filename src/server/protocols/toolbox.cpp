#include "server/protocols/toolbox.h"

#include "json/parse.h"

namespace weir::server {

void Toolbox::add(const Cursor& source, const std::string& name, const Json& definition,
                  bool strict) {
  if (name.empty()) source.refuse("has an empty name");
  if (!index_.emplace(name, tools_.size()).second) {
    source.refuse("has the name ", quote(name), ", as an earlier tool does");
  }
  tools_.push_back({name, definition.dump(), strict});
}

void Toolbox::add(const Cursor& source, const std::string& name, const std::string& description,
                  const Json* schema, bool strict) {
  Json function = Json::object({{"name", name}});
  if (!description.empty()) function.add("description", description);
  function.add(
      "parameters",
      schema ? *schema : Json::object({{"type", "object"}, {"properties", Json::object()}}));
  add(source, name, Json::object({{"type", "function"}, {"function", function}}), strict);
}

void Toolbox::add_custom(const Cursor& source, const std::string& name,
                         const std::string& description, const Cursor& format) {
  Json input = Json::object({{"type", "string"}});
  if (const Cursor grammar = format["definition"].or_else(format["grammar"]["definition"])) {
    input.add("description", "Text that follows this grammar:\n" + grammar.text());
    pass_over(format);
  }
  const Json schema = Json::object({{"type", "object"},
                                    {"properties", Json::object({{"input", input}})},
                                    {"required", Json::array({"input"})}});
  add(source, name, description, &schema, false);
}

void Toolbox::add_hosted(const Cursor& tool) {
  pass_over(tool);
  if (!hosted_) hosted_ = tool;
}

void Toolbox::restrict_to(const Cursor& source, const std::vector<std::string>& names) {
  if (names.empty()) source.refuse("allows no tool; use the choice 'none'");
  choice_.only_offered = true;
  for (Tool& tool : tools_) tool.offered = false;
  for (const std::string& name : names) find(source, name).offered = true;
}

void Toolbox::choose_mode(const Cursor& source, std::string_view mode) {
  if (mode == "any") mode = "required";
  if (mode == "required" && empty() && !hosted_)
    source.refuse("asks for a call, but there are no tools");
  if (mode == "required") choice_.kind = ToolChoice::Kind::required;
  if (mode == "none" && !empty()) choice_.kind = ToolChoice::Kind::none;
}

void Toolbox::choose_tool(const Cursor& source, const std::string& name) {
  choice_ = {ToolChoice::Kind::named, find(source, name).name};
}

void Toolbox::move_into(Conversation& conversation, Request& request) {
  if (empty() && hosted_) {
    unsupported(*hosted_, concat("it has the type ", quote((*hosted_)["type"].text()),
                                 ", and this server has no tools of its own; give a function"));
  }
  for (Tool& tool : tools_) {
    if (!tool.offered) continue;
    conversation.tools.push_back(std::move(tool.definition));
    if (tool.strict) request.strict_tools.push_back(std::move(tool.name));
  }
  request.tool_choice = choice_;
  if (empty()) request.parallel_tool_calls = true;
}

Toolbox::Tool& Toolbox::find(const Cursor& source, const std::string& name) {
  const auto found = index_.find(name);
  if (found == index_.end()) source.refuse("names ", quote(name), ", which is not among the tools");
  return tools_[found->second];
}

std::string custom_arguments(const std::string& input) {
  return Json::object({{"input", input}}).dump();
}

std::string custom_input(const std::string& arguments) {
  const Json object = json::try_parse(arguments, {}).value_or(Json());
  return object["input"].is_string() ? object["input"].text() : arguments;
}

}  // namespace weir::server
