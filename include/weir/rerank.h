// How well each of some documents answers a query, as Qwen3-Reranker judges it.
#pragma once

#include <string>
#include <vector>

#include "weir/engine.h"
#include "weir/in_flight.h"

namespace weir {

/// All of it is text: the spelling of a control token stays a spelling.
struct RerankRequest {
  std::string query;
  std::vector<std::string> documents;
  std::string instruction;  ///< What makes a document relevant. Empty is the model's usual one.
  std::string cache_salt;   ///< As in Request.
};

struct Ranking {
  /// From 0 to 1, in the order of the documents. None if it was cancelled.
  std::vector<float> scores;
  bool cancelled = false;
  Timings timings;  ///< The prompt's fields only, over all documents.
};

/// Starts the work, from any thread. The query is read once. A model that cannot rank, or a
/// document that does not fit the context beside the query, throws here, before any work.
InFlight<Ranking> rerank(Engine& engine, const RerankRequest& request,
                         ResultListener<Ranking> listener = {});

}  // namespace weir
