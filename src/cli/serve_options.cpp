#include "cli/serve_options.h"

#include "base/efforts.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"

namespace weir::cli {

Options served_model_options(server::ModelSpec& spec) {
  server::Defaults& defaults = spec.defaults;
  const auto think = [&defaults](std::string name, std::string help, bool value) {
    return Option{std::move(name), "", std::move(help),
                  [&defaults, value](const std::string&) { defaults.think = value; },
                  Option::Kind::flag};
  };
  const auto take_keep_alive = [&spec](const std::string& text) {
    const auto time = server::parse_keep_alive(text);
    if (!time)
      fail(ErrorKind::invalid_argument, quote(text),
           " is not a duration such as 90s, 10m or 1h30m");
    spec.keep_alive = *time;
  };
  Option effort =
      choice("--reasoning-effort", "For requests that give none: from none and low to high and max",
             std::vector(effort_levels.begin(), effort_levels.end()),
             [&defaults](std::size_t index) { defaults.reasoning_effort = effort_levels[index]; });
  effort.value_name = "LEVEL";
  return join({
      {
          {"--alias", "NAME", "Another name for the model; may be repeated",
           [&spec](const std::string& name) {
             if (name.empty()) fail(ErrorKind::invalid_argument, "it is empty; give a name");
             spec.aliases.push_back(name);
           }},
          {"--unload-after", "TIME", "Unload a model that is idle for so long, such as 10m (never)",
           take_keep_alive},
          count("--streams", "Replies that run at once (16, or what fits)", spec.engine.streams, 1),
          mmproj_option(spec.open),
          lora_option(spec.open),
          yarn_option(spec.open),
          {"--system", "TEXT", "The system message of conversations that have none",
           [&defaults](const std::string& text) { defaults.system = decode_message(text); }},
          think("--think", "Reason before answering, unless a request says not to", true),
          think("--no-think", "Answer at once, unless a request says to reason", false),
          effort,
          number("--thinking-budget", "The most tokens of reasoning, for requests that give none",
                 defaults.thinking_budget, Range{0}),
          number("--max-tokens", "The longest reply, for requests that give no limit",
                 defaults.max_tokens, Range{1}),
      },
      sampling_options(defaults.sampling),
      engine_options(spec.engine),
  });
}

}  // namespace weir::cli
