// What the commands that make decisions share.
#pragma once

#include <optional>
#include <string>

#include "cli/option.h"
#include "weir/model.h"
#include "weir/options.h"

namespace weir::cli {

Option decision_temperature_option(std::optional<double>& temperature);

/// Whether `weir eval` was given labelled tasks: a .jsonl file, or a folder of them.
bool holds_tasks(const std::string& path);

/// Answers them, and prints the accuracy and the temperature that fits.
void evaluate_tasks(const std::string& model_name, const OpenOptions& opening,
                    const std::string& path, const EngineOptions& options,
                    std::optional<double> temperature, bool json);

}  // namespace weir::cli
