// CLI11 is slow to compile, so no other file includes it.
#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/error.h"
#include "cli/suggest.h"

namespace weir::cli {
namespace {

CLI::Option* declare(CLI::App& app, const Option& option) {
  if (option.is_positional()) {
    CLI::Option* declared = app.add_option(option.name, option.help)->required(option.required);
    return option.repeats ? declared->expected(-1)->allow_extra_args()->take_all() : declared;
  }
  if (option.kind == Option::Kind::flag) {
    return app.add_flag(option.name, option.help)->disable_flag_override();
  }
  return app.add_option(option.name, option.help)->type_name(option.value_name)->take_all();
}

/// The arguments last first, as CLI11 wants them. It would take the word after an empty
/// `--system=` for its value, so that becomes `--system ""`.
std::vector<std::string> words_for_cli11(const Options& options, std::span<char*> arguments) {
  std::vector<std::string> words;
  for (const std::string_view argument : arguments) {
    const auto empty = std::ranges::find_if(options, [&](const Option& option) {
      return !option.is_positional() && option.kind != Option::Kind::flag &&
             argument == option.name + '=';
    });
    words.emplace_back(empty == options.end() ? argument : empty->name);
    if (empty != options.end()) words.emplace_back();
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

std::optional<std::string> parse(std::string_view command, std::string_view summary,
                                 const Options& options, std::span<char*> arguments) {
  CLI::App app(std::string(summary), concat("weir ", command));
  app.allow_windows_style_options(false);  // There too, "/models" is a path.
  app.get_formatter()->column_width(28);
  app.allow_extras();
  std::vector<const CLI::Option*> declared;
  for (const Option& option : options) declared.push_back(declare(app, option));

  const std::string see_help = concat("see `weir ", command, " --help`");
  try {
    app.parse(words_for_cli11(options, arguments));
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    fail(ErrorKind::invalid_argument, error.what(), "; ", see_help);
  }
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (extra.starts_with('-') && std::ranges::count(options, extra, &Option::name) == 0) {
      std::vector<std::string_view> names = {"--help"};
      for (const Option& option : options) names.push_back(option.name);
      fail(ErrorKind::invalid_argument, quote(extra), " is not an option; ",
           suggest(extra.substr(0, extra.find('=')), names, see_help));
    }
    fail(ErrorKind::invalid_argument, quote(extra),
         " is one argument too many; put quotes around a text with spaces, or ", see_help);
  }

  for (std::size_t i = 0; i < options.size(); ++i) {
    try {
      for (const std::string& value : declared[i]->results()) options[i].give(value);
    } catch (const Error& error) {
      fail(error.kind(), options[i].name, ": ", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace weir::cli
