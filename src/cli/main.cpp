#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "cli/command.h"
#include "cli/complete.h"
#include "cli/console.h"
#include "cli/parser.h"
#include "cli/suggest.h"
#include "os/process.h"
#include "os/system.h"
#include "weir/engine.h"

namespace weir::cli {
namespace {

struct Entry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
  std::string_view alias;  ///< Ollama's name for it.
};

constexpr std::array commands = {
    Entry{"run", "Chat in the terminal, or answer one prompt", make_run},
    Entry{"serve", "Serve models over the OpenAI, Anthropic and Ollama protocols", make_serve},
    Entry{"batch", "Answer, embed or decide each row of a file", make_batch},
    Entry{"decide", "Answer a System One request's typed questions", make_decide},
    Entry{"pull", "Download a model from the hub, or update it", make_pull},
    Entry{"list", "List the downloaded models", make_list, "ls"},
    Entry{"rm", "Delete a downloaded model", make_rm},
    Entry{"tokenize", "Turn standard input into a JSON array of token ids", make_tokenize},
    Entry{"inspect", "Show a model's shape, weights, kernels and memory plan", make_inspect,
          "show"},
    Entry{"quantize", "Write a calibrated 4-bit or 8-bit copy of a model", make_quantize},
    Entry{"eval", "Measure perplexity, divergence from a reference, or decisions", make_eval},
    Entry{"bench", "Measure the speed of prompts and of generation", make_bench},
};

const Entry* find_command(std::string_view name) {
  const auto* found = std::ranges::find_if(commands, [&](const Entry& entry) {
    return !name.empty() && (entry.name == name || entry.alias == name);
  });
  return found == commands.end() ? nullptr : found;
}

Options options_of(Command& command) {
  return join({command.options(),
               {flag("--quiet", "Only errors and warnings go to standard error", is_quiet)}});
}

std::string overview() {
  std::string text = "Weir runs Qwen3.5 and related language models.\n\n";
  text += "Usage: weir COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Entry& command : commands) {
    const std::string gap(12 - command.name.size(), ' ');
    text += concat("  ", command.name, gap, command.summary, '\n');
  }
  return text + "\n`weir COMMAND --help` lists its options, and `weir --version` the version.\n";
}

std::string completions_for(std::span<char*> words) {
  Completions completions{words.empty() ? "" : words.back()};
  for (const Entry& command : commands) {
    if (words.size() < 2) {
      completions.offer(command.name, command.summary);
    } else if (&command == find_command(words[0])) {
      complete(options_of(*command.make()), words.subspan(1, words.size() - 2), completions);
    }
  }
  if (words.size() < 2 && completions.typed.starts_with('-')) {
    completions.offer("--help", "List the commands");
    completions.offer("--version", "Show the version");
  }
  return completions.text();
}

void dispatch(std::span<char*> arguments) {
  if (!arguments.empty() && arguments[0] == std::string_view("--quiet")) {
    is_quiet = true;
    arguments = arguments.subspan(1);
  }
  if (arguments.empty()) {
    fail(ErrorKind::invalid_argument, "no command was given; try `weir run`, or `weir --help`");
  }
  const std::string_view name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") return print(overview());
  if (name == "--version") return print(concat("weir ", version(), '\n'));
  if (name == "__complete") return print(completions_for(arguments.subspan(1)));

  const Entry* entry = find_command(name);
  if (!entry) {
    std::vector<std::string_view> names = {"--help", "--version"};
    for (const Entry& command : commands) names.push_back(command.name);
    fail(ErrorKind::invalid_argument, quote(name), " is not a command; ",
         suggest(name, names, "`weir --help` lists them"));
  }
  const std::unique_ptr<Command> command = entry->make();
  if (const auto help =
          parse(entry->name, entry->summary, options_of(*command), arguments.subspan(1))) {
    return print(*help);
  }
  command->run();
}

}  // namespace
}  // namespace weir::cli

int main(int argc, char** argv) {
  using namespace weir;
  try {
    system::prepare_process();
    system::share_one_heap_if_limited();
    cli::dispatch(std::span(argv, argc).subspan(std::min(argc, 1)));
    return 0;
  } catch (const cli::OutputClosed&) {
    return 1;
  } catch (const Error& error) {
    cli::report(error);
    return error.kind() == ErrorKind::invalid_argument ? 2 : 1;
  } catch (const std::exception& error) {
    cli::report(error);
    return 1;
  }
}
