#pragma once

#include <vector>

#include "engine/job.h"
#include "weir/decide.h"

namespace weir::api {

/// A job for each question, with no sink yet. Throws as `weir::submit` does.
std::vector<engine::Job> make_jobs(const DecisionRequest& asked, const Model& model,
                                   const EngineOptions& options);

}  // namespace weir::api
