// The file of /save and /load. Users keep these, so a change of meaning needs a new version.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/dialogue.h"

namespace weir::cli {

/// What /set was given: names and values, in order.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// Only its owner can read it, and it is never there in part.
void save_chat(const std::string& path, const Dialogue& dialogue, const Settings& settings,
               const Model& model);

/// Replaces the dialogue's messages and thinking, and returns the settings.
Settings load_chat(const std::string& path, Dialogue& dialogue, const Model& model);

}  // namespace weir::cli
