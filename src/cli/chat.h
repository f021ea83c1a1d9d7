#pragma once

#include "cli/dialogue.h"

namespace weir::cli {

/// Takes messages and slash commands from the terminal, until the user leaves.
void chat(Engine& engine, Dialogue& dialogue, InterruptGuard& interrupts);

}  // namespace weir::cli
