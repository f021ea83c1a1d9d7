#include "server/protocols/toolbox.h"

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

void Toolbox::restrict_to(const Cursor& source, const std::vector<std::string>& names) {
  if (names.empty()) source.refuse("allows no tool; use the choice 'none'");
  for (Tool& tool : tools_) tool.offered = false;
  for (const std::string& name : names) find(source, name).offered = true;
}

void Toolbox::choose_mode(const Cursor& source, std::string_view mode) {
  if (mode == "required" && empty()) source.refuse("asks for a call, but there are no tools");
  if (mode == "required") choice_.kind = ToolChoice::Kind::required;
  if (mode == "none" && !empty()) choice_.kind = ToolChoice::Kind::none;
}

void Toolbox::choose_tool(const Cursor& source, const std::string& name) {
  choice_ = {ToolChoice::Kind::named, find(source, name).name};
}

void Toolbox::move_into(Conversation& conversation, Request& request) {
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

}  // namespace weir::server
