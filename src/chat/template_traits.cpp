#include "chat/template_traits.h"

#include "chat/template_variables.h"
#include "weir/error.h"

namespace weir::chat {

TemplateTraits probe_template(const jinja::Template& chat_template, std::string_view source,
                              const jinja::Dict& constants) {
  const auto render = [&](const Conversation& conversation) {
    try {
      const auto variables = template_variables(conversation, {}, constants);
      return chat_template.render(variables, {.steps = 100'000}).bytes();
    } catch (const Error&) {
      return std::string();
    }
  };
  const auto shows = [&](const Conversation& conversation, std::string_view text = "weir_probe") {
    return render(conversation).find(text) != std::string::npos;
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
  const bool has_tools = shows({{user}, {R"({"type": "function", "function": {"name": "weir_probe",
      "description": "D", "parameters": {"type": "object", "required": ["a"],
      "properties": {"a": {"type": "string", "description": "D"}}}}})"}});
  const auto mentions = [&](std::string_view text) { return source.find(text) != source.npos; };
  traits.calls = !has_tools                                             ? CallForm::taught
                 : mentions("<function=")                               ? CallForm::xml
                 : !mentions(call_open) && mentions(R"("parameters":)") ? CallForm::bare
                                                                        : CallForm::json;
  for (std::size_t level = 0; level < effort_levels.size(); ++level) {
    traits.efforts[level] = shows({.messages = {marked("user")},
                                   .think = true,
                                   .reasoning_effort = std::string(effort_levels[level])});
  }
  traits.says_off = source.find("reasoning_effort") != source.npos &&
                    (source.find("'off'") != source.npos || source.find("\"off\"") != source.npos);

  const Message thinks = {"assistant", "A", "weir_probe"};
  const Conversation round = {
      {user, {"assistant", "A", "", {{"", "f", R"({"a": true})"}}}, {"tool"}}};
  traits.drops_thinking = shows({{user, thinks}}, "<think>\nweir_probe\n</think>\n\nA") &&
                          !shows({{user, thinks, user}});
  traits.drops_empty_block = !shows(round, "</think>\n\nA");
  traits.python_literals = shows(round, "\nTrue\n");
  constexpr std::string_view empty_block = "<think>\n\n</think>\n\n";
  traits.empty_block_if_off = render({.messages = {user}, .think = false}).ends_with(empty_block);
  traits.empty_block_if_unset = render({{user}}).ends_with(empty_block);
  return traits;
}

}  // namespace weir::chat
