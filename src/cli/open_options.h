// How the commands choose what goes with a model's files.
#pragma once

#include <optional>
#include <string>

#include "cli/option.h"
#include "weir/model.h"

namespace weir::cli {

Option mmproj_option(OpenOptions& options);
Option lora_option(OpenOptions& options);
Option yarn_option(OpenOptions& options);

/// The named model, or else the default one.
Model open_model(const std::optional<std::string>& name, const OpenOptions& options,
                 const Observer& observer);

}  // namespace weir::cli
