#pragma once

#include "engine/job.h"
#include "weir/model.h"
#include "weir/options.h"
#include "weir/request.h"

namespace weir::api {

/// All of `validate` but the costly part, compiling schemas, which make_job does anyway.
void check_fit(const Request& request, const Model& model, const EngineOptions& options);

/// The engine's form of a request that fits, lacking only its sink. Throws if a schema or a tool
/// setting cannot be enforced.
engine::Job make_job(const Request& request, const Model& model, int context);

}  // namespace weir::api
