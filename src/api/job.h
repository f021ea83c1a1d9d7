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
  std::uint64_t group = 0;
  Loan memory;
};

/// The memory that a prompt's token takes, with the copies that the engine makes of it.
constexpr std::uint64_t prompt_token_bytes = 24;

/// About what a request's settings take in each place that reads them.
std::uint64_t settings_bytes(const Request& request);

/// Throws as `validate` does.
Compiled compile(Request request, const Model& model, const EngineOptions& options);

/// The engine's form of one of a request's choices, lacking only its sink.
engine::Job make_job(const std::shared_ptr<const Compiled>& compiled, int choice,
                     const Model& model, int context);

}  // namespace weir::api
