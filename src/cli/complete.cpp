#include "cli/complete.h"

#include <algorithm>

#include "base/format.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

/// `kind` is as the help shows it: "N", "FILE", "auto|cpu|cuda".
void offer_values(std::string_view kind, Completions& completions) {
  if (const std::size_t bar = kind.find('|'); bar != kind.npos) {
    offer_values(kind.substr(0, bar), completions);
    offer_values(kind.substr(bar + 1), completions);
  } else if (kind == "MODEL" || kind == "REPO") {
    for (const CachedModel& model : cached_models()) completions.offer(model.id);
    completions.files |= kind == "MODEL";
  } else if (kind.ends_with("FILE") || kind == "FOLDER" || kind == "OUT") {
    completions.files = true;
  } else if (kind.front() >= 'a') {
    completions.offer(kind);
  }
}

}  // namespace

void Completions::offer(std::string_view word, std::string_view description) {
  if (!word.starts_with(typed)) return;
  lines += concat(word, description.empty() ? "" : "\t", description, '\n');
}

void complete(const Options& options, std::span<char*> before, Completions& completions) {
  int positionals = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const std::string_view word = before[i];
    if (word.size() < 2 || word[0] != '-') {
      ++positionals;
    } else if (const auto option = std::ranges::find(options, word, &Option::name);
               option != options.end() && !option->value_name.empty() && ++i == before.size()) {
      return offer_values(option->value_name, completions);
    }
  }

  const bool dashed = completions.typed.starts_with('-');
  for (const Option& option : options) {
    if (!dashed && !option.name.starts_with('-') && positionals-- == 0) {
      return offer_values(option.name, completions);
    }
  }
  for (const Option& option : options) {
    if (option.name.starts_with('-')) completions.offer(option.name, option.help);
  }
  completions.offer("--help", "List the options");
}

}  // namespace weir::cli
