// Models in a local Ollama store, which are read in place.
#pragma once

#include <memory>
#include <string_view>

#include "checkpoint/checkpoint.h"

namespace weir::checkpoint {

/// `name` is NAME[:TAG], as Ollama lists it. The model comes with its projector, its adapters and
/// its Modelfile's settings and messages.
std::unique_ptr<Checkpoint> open_ollama(std::string_view name, ModelFiles& files);

}  // namespace weir::checkpoint
