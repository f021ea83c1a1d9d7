// Options that several commands take.
#pragma once

#include "cli/option.h"
#include "weir/options.h"
#include "weir/request.h"

namespace weir::cli {

/// The positional argument MODEL. `note` is added to its help.
Option model_argument(auto& target, std::string_view note = {}) {
  return positional(
      "MODEL", Option::Kind::model,
      concat("A folder, a file, a hub id such as Qwen/Qwen3.5-4B, or random:SHAPE", note), target);
}

/// For every command that loads a model's weights.
Options engine_options(EngineOptions& options);

/// Only --isa and --threads, for a command that has no EngineOptions.
Options processor_options(Isa& isa, int& threads);

/// For every command that renders conversations.
Option stock_template_option(Departures& departures);

/// Those that a model may give a default for, and the seed.
Options sampling_options(Sampling& sampling);

/// The sampling parameters, and where a reply ends.
Options request_options(Request& request);

}  // namespace weir::cli
