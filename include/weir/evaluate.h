#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "weir/engine.h"

namespace weir {

/// Cuts a text into whole windows of `size` tokens, at most `count` of them, as `llama-perplexity`
/// does. Throws if there is not one.
std::vector<std::vector<Token>> make_windows(const Model& model, std::string_view text, int size,
                                             std::optional<int> count = std::nullopt);

/// How far a model's predictions are from a reference's.
struct Divergence {
  double kl_mean = 0;  ///< KL(reference ‖ model), in nats.
  double kl_p99 = 0;
  double top1_agreement = 0;  ///< The share of tokens at which both would choose the same.
  double reference_perplexity = 0;
};

struct Evaluation {
  int tokens = 0;  ///< That were scored.
  double perplexity = 0;
  std::optional<Divergence> divergence;
};

/// Reads each window from its start, and scores the predictions made in its second half.
/// `reference` may be null.
Evaluation evaluate(Engine& engine, Engine* reference,
                    const std::vector<std::vector<Token>>& windows, const Observer& observer = {});

}  // namespace weir
