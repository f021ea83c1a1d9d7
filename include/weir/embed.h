// Texts as vectors:
//
//   weir::EmbeddingRequest request{.inputs = {model.tokenize("A text"),
//   model.tokenize("Another")}}; std::vector<float> first = weir::embed(engine,
//   request).wait().vectors[0];
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weir/engine.h"
#include "weir/in_flight.h"

namespace weir {

struct EmbeddingRequest {
  /// Taken as given. Model::tokenize adds the token that an embedder wants at the end.
  std::vector<std::vector<Token>> inputs;
  std::optional<int> dimensions;  ///< Keep only the first so many, before normalising.
  std::optional<bool> normalise;  ///< To a length of 1. Unset is as the model's files say.
  std::string cache_salt;         ///< As in Request.
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  ///< One for each input. None if it was cancelled.
  bool cancelled = false;
  Timings timings;  ///< The prompt's fields only, over all inputs.
};

/// Starts the work, from any thread. A vector has the same bits alone or in a batch. A model whose
/// files name no pooling gives its last token's state, normalised, and a notice.
///
/// An input that is empty or longer than the context throws here, before any work.
InFlight<Embeddings> embed(Engine& engine, const EmbeddingRequest& request,
                           ResultListener<Embeddings> listener = {});

}  // namespace weir
