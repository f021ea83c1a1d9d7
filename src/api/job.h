#pragma once

#include "engine/job.h"
#include "weir/model.h"
#include "weir/request.h"

namespace weir::api {

/// The engine's form of a valid request, lacking only its sink.
engine::Job make_job(const Request& request, const Model& model, int context);

}  // namespace weir::api
