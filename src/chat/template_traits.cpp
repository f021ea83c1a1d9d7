#include "chat/template_traits.h"

#include "chat/template_variables.h"
#include "weir/error.h"

namespace weir::chat {

TemplateTraits probe_template(const text::jinja::Template& chat_template, std::string_view source,
                              const text::jinja::Dict& constants) {
  const auto shows = [&](const Conversation& conversation) {
    try {
      const auto variables = template_variables(conversation, {}, constants);
      const auto prompt = chat_template.render(variables, {.steps = 100'000});
      return prompt.bytes().find("weir_probe") != std::string::npos;
    } catch (const Error&) {
      return false;
    }
  };
  const Message system = {"system", "S"};
  const Message user = {"user", "U"};
  const Message assistant = {"assistant", "A"};
  const auto marked = [](const char* role) { return Message{role, "weir_probe"}; };

  TemplateTraits traits;
  if (!shows({{marked("user")}})) return traits;  // Nothing can be learnt from its refusals.

  // Some templates print any role that they are given, whether the model knows it or not.
  traits.developer_role =
      source.find("developer") != source.npos && shows({{marked("developer"), user}});
  traits.late_system = shows({{system, user, assistant, marked("system"), user}});
  traits.no_user = shows({{marked("system"), assistant}});
  traits.tools = shows({{user}, {R"({"type": "function", "function": {"name": "weir_probe",
      "description": "D", "parameters": {"type": "object", "required": ["a"],
      "properties": {"a": {"type": "string", "description": "D"}}}}})"}});
  for (std::size_t level = 0; level < effort_levels.size(); ++level) {
    traits.efforts[level] = shows({.messages = {marked("user")},
                                   .think = true,
                                   .reasoning_effort = std::string(effort_levels[level])});
  }
  return traits;
}

}  // namespace weir::chat
