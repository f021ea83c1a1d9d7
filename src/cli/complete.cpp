#include "cli/complete.h"

#include <algorithm>

#include "base/format.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

void offer_values(const Option& option, Completions& completions) {
  for (const std::string_view word : option.words) completions.offer(word);
  if (option.kind == Option::Kind::model || option.kind == Option::Kind::repo) {
    for (const CachedModel& model : cached_models()) completions.offer(model.id);
  }
  completions.files = option.is_path();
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
               option != options.end() && option->kind != Option::Kind::flag &&
               ++i == before.size()) {
      return offer_values(*option, completions);
    }
  }

  const bool dashed = completions.typed.starts_with('-');
  for (const Option& option : options) {
    if (!dashed && option.is_positional() && (positionals-- == 0 || option.repeats)) {
      return offer_values(option, completions);
    }
  }
  for (const Option& option : options) {
    if (!option.is_positional()) completions.offer(option.name, option.help);
  }
  completions.offer("--help", "List the options");
}

}  // namespace weir::cli
