#pragma once

#include "cli/option.h"
#include "server/models/spec.h"

namespace weir::cli {

/// What `weir serve` takes for one model, as flags or in its file of models.
Options served_model_options(server::ModelSpec& spec);

}  // namespace weir::cli
