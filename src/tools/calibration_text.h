#pragma once

#include <string_view>
#include <vector>

#include "weir/engine.h"

namespace weir::tools {

/// The start of the text, in windows.
std::vector<std::vector<Token>> read_calibration(const Model& model, std::string_view text,
                                                 int tokens);

/// Windows that the model writes itself, at temperature 1 and from fixed seeds.
std::vector<std::vector<Token>> write_calibration(const Model& model, EngineOptions options,
                                                  int tokens, const Observer& observer);

}  // namespace weir::tools
