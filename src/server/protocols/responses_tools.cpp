#include "server/protocols/reading.h"
#include "server/protocols/responses.h"

namespace weir::server {
namespace {

std::string joined(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with('_') ? space + name : concat(space, "__", name);
}

}  // namespace

std::string flat_name(const Cursor& item) {
  return joined(item["namespace"].text_or(""), item["name"].text());
}

void ResponseTools::add(const Cursor& list, bool may_repeat) {
  for (const Cursor& tool : list.items()) {
    if (tool["type"].text() != "namespace") {
      add_one(tool, {}, {}, may_repeat);
      continue;
    }
    std::string preface = tool["description"].text_or("");
    for (const Cursor& member : tool["tools"].items()) {
      add_one(member, tool["name"].text(), std::exchange(preface, {}), may_repeat);
    }
  }
}

void ResponseTools::add_one(const Cursor& tool, const std::string& space, std::string description,
                            bool may_repeat) {
  const std::string& type = tool["type"].text();
  if (type != "function" && type != "custom") return box.add_hosted(tool);
  const std::string name = joined(space, tool["name"].text());
  if (may_repeat && box.has(name)) return void(take_whole(tool));
  by_name[name] = {tool["name"].text(), space, type == "custom"};
  add_paragraph(description, tool["description"].text_or(""));
  if (type == "custom") return box.add_custom(tool, name, description, tool["format"]);
  const Cursor schema = tool["parameters"];
  box.add(tool, name, description, schema ? &schema.object() : nullptr,
          tool["strict"].boolean_or(false));
}

void ResponseTools::choose(const Cursor& choice) {
  if (choice.is_string()) {
    box.choose_mode(choice, choice.one_of({"auto", "none", "required", "any"}));
  } else if (choice["type"].one_of({"function", "custom", "allowed_tools"}) != "allowed_tools") {
    box.choose_tool(choice, flat_name(choice));
  } else {
    std::vector<std::string> names;
    for (const Cursor& tool : choice["tools"].items()) {
      tool["name"] ? names.push_back(flat_name(tool)) : pass_over(tool);
    }
    box.restrict_to(choice, names);
    box.choose_mode(choice, choice["mode"].one_of({"auto", "required"}));
  }
}

}  // namespace weir::server
