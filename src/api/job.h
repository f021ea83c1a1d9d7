#pragma once

#include "chat/constraints.h"
#include "engine/job.h"
#include "weir/model.h"
#include "weir/options.h"
#include "weir/request.h"

namespace weir::api {

/// A request that has been validated, and what the jobs of its choices share.
struct Compiled {
  Request request;
  std::shared_ptr<const chat::AnswerGrammar> grammar;  ///< Null if the reply is unconstrained.
};

/// Throws as `validate` does.
Compiled compile(Request request, const Model& model, const EngineOptions& options);

/// The engine's form of one of a request's choices, lacking only its sink.
engine::Job make_job(const Compiled& compiled, int choice, const Model& model, int context);

}  // namespace weir::api
