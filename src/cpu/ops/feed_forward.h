#pragma once

#include <vector>

#include "cpu/ops/products.h"

namespace weir::cpu {

/// The dense FFN and the mixture of experts.
class FeedForward {
 public:
  FeedForward(Context& context, Products& products) : context_(context), products_(products) {}

  void dense(const ops::Input& input, const ops::FeedForward& weights, ops::Rows residual);
  void mixture(const ops::Input& input, const ops::Experts& weights, ops::Rows residual);

 private:
  /// One of the experts that a token chose.
  struct Choice {
    int expert;
    float weight;
    int row;  ///< Among all the experts' outputs.
  };

  void route(const ops::Input& input, const ops::Experts& weights);
  void choose(float* logits, const ops::Experts& weights, Choice* choices) const;
  void group(int experts, int per_token);
  void run_experts(const ops::Input& input, const ops::Experts& weights,
                   std::span<const int> experts, ops::Rows outputs);

  Context& context_;
  Products& products_;
  Scratch scratch_;
  std::vector<Choice>
      choices_;              ///< [token][choice]. A shared expert is the last expert and choice.
  std::vector<int> starts_;  ///< Where each expert's rows begin.
  std::vector<int> uses_;    ///< How many it has.
  std::vector<int> used_;    ///< The experts that have any.
  std::vector<int> picks_;   ///< The token of each row.
  std::vector<ops::Input> hidden_;  ///< Of each expert.
  std::vector<Product> inner_;
  std::vector<Product> outer_;
};

}  // namespace weir::cpu
