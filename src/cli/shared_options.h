// Options that several commands take.
#pragma once

#include "cli/option.h"
#include "weir/options.h"
#include "weir/request.h"

namespace weir::cli {

inline constexpr const char* model_help =
    "A folder, a file, a hub id such as Qwen/Qwen3.5-4B, or random:SHAPE";

/// For every command that loads a model's weights.
Options engine_options(EngineOptions& options);

/// For every command that renders conversations.
Option stock_template_option(Departures& departures);

/// The part of those that chooses the CPU's kernels and threads.
Options processor_options(Isa& isa, int& threads);

/// How a reply is drawn, and where it ends.
Options request_options(Request& request);

}  // namespace weir::cli
