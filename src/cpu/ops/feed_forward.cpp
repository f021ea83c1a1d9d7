#include "cpu/ops/feed_forward.h"

#include <algorithm>
#include <numeric>

#include "cpu/ops/expert_cache.h"

namespace weir::cpu {
namespace {

int choices_per_token(const ops::Experts& weights) {
  return weights.active + (weights.shared_gate ? 1 : 0);
}

const ops::FeedForward& expert_of(const ops::Experts& weights, int expert) {
  return expert < std::ssize(weights.routed) ? weights.routed[expert] : weights.shared;
}

}  // namespace

void FeedForward::dense(const ops::Input& input, const ops::FeedForward& weights,
                        ops::Rows residual) {
  const int width = weights.up->rows;
  const auto [memory] = scratch_.take(static_cast<std::size_t>(residual.count) * width);
  const ops::Rows hidden{memory, residual.count, width};
  const ops::Input inner{hidden};
  products_.run({{{.input = &input, .weights = weights.up, .gate = weights.gate, .out = hidden}}});
  products_.run({{{.input = &inner, .weights = weights.down, .out = residual, .add = true}}});
}

void FeedForward::mixture(const ops::Input& input, const ops::Experts& weights,
                          ops::Rows residual) {
  const int routed = static_cast<int>(weights.routed.size());
  const int per_token = choices_per_token(weights);
  route(input, weights);
  group(routed + 1, per_token);

  const std::size_t token_hidden = weights.active * weights.routed[0].up->rows +
                                   (weights.shared_gate ? weights.shared.up->rows : 0);
  auto [hidden, memory] =
      scratch_.take(residual.count * token_hidden, picks_.size() * residual.width);
  const ops::Rows outputs{memory, static_cast<int>(picks_.size()), residual.width};
  hidden_.resize(routed + 1);
  uses_.resize(routed + 1);
  used_.clear();
  for (int expert = 0; expert <= routed; ++expert) {
    uses_[expert] = starts_[expert + 1] - starts_[expert];
    if (uses_[expert] == 0) continue;
    hidden_[expert] = {{hidden, uses_[expert], expert_of(weights, expert).up->rows}};
    hidden = hidden_[expert].x[uses_[expert]];
    used_.push_back(expert);
  }
  const auto run = [&](std::span<const int> experts) {
    run_experts(input, weights, experts, outputs);
  };
  if (weights.cache) {
    static_cast<ExpertCache*>(weights.cache)->visit(uses_, residual.count, run);
    if (weights.shared_gate) run(std::array{routed});
  } else {
    run(used_);
  }

  context_.pool.run(residual.count, [&](int token, int) {
    for (const Choice& choice : std::span(choices_).subspan(token * per_token, per_token)) {
      context_.kernels.blend(outputs[choice.row], choice.weight, residual[token], 1,
                             residual[token], residual.width);
    }
  });
}

void FeedForward::run_experts(const ops::Input& input, const ops::Experts& weights,
                              std::span<const int> experts, ops::Rows outputs) {
  inner_.clear();
  outer_.clear();
  for (const int expert : experts) {
    const ops::FeedForward& ffn = expert_of(weights, expert);
    const std::span picks(&picks_[starts_[expert]], uses_[expert]);
    // With a NaN, a token may choose one expert twice.
    const bool takes_all =
        uses_[expert] == input.x.count && std::ranges::adjacent_find(picks) == picks.end();
    inner_.push_back(
        {&input, takes_all ? nullptr : picks.data(), ffn.up, ffn.gate, hidden_[expert].x});
    outer_.push_back({.input = &hidden_[expert],
                      .weights = ffn.down,
                      .out = {outputs[starts_[expert]], uses_[expert], outputs.width}});
  }
  products_.run(inner_);
  products_.run(outer_);
}

void FeedForward::route(const ops::Input& input, const ops::Experts& weights) {
  const int tokens = input.x.count;
  const int routed = weights.router->rows;
  const int per_token = choices_per_token(weights);
  const auto memory = scratch_.take(tokens * routed, tokens);
  const ops::Rows logits{memory[0], tokens, routed};
  const ops::Rows gates{memory[1], weights.shared_gate ? tokens : 0, 1};
  products_.run({{{.input = &input, .weights = weights.router, .out = logits},
                  {.input = &input, .weights = weights.shared_gate, .out = gates}}});

  choices_.resize(tokens * per_token);
  context_.pool.run(tokens, [&](int token, int) {
    Choice* choices = &choices_[token * per_token];
    choose(logits[token], weights, choices);
    if (weights.shared_gate) {
      Choice& shared = choices[weights.active] = {.expert = routed, .weight = 1};
      context_.kernels.sigmoid_gate(gates[token], &shared.weight, &shared.weight, 1);
    }
  });
}

void FeedForward::choose(float* logits, const ops::Experts& weights, Choice* choices) const {
  const Kernels& kernels = context_.kernels;
  const int routed = weights.router->rows;
  const float total =
      kernels.exponentiate(logits, kernels.maximum(logits, routed), 1, logits, routed);
  float kept = 0;
  for (int i = 0; i < weights.active; ++i) {
    // With a NaN among the logits this may choose one expert twice, and the weights are all NaN.
    const float largest = kernels.maximum(logits, routed);
    const int expert = static_cast<int>(std::find(logits, logits + routed - 1, largest) - logits);
    choices[i] = {.expert = expert, .weight = logits[expert] / total};
    kept += choices[i].weight;
    logits[expert] = -1;
  }
  for (int i = 0; weights.renormalise && i < weights.active; ++i) choices[i].weight /= kept;
}

/// A counting sort of the choices by expert.
void FeedForward::group(int experts, int per_token) {
  starts_.assign(experts + 1, 0);
  for (const Choice& choice : choices_) ++starts_[choice.expert];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  picks_.resize(choices_.size());
  for (int i = static_cast<int>(choices_.size()) - 1; i >= 0; --i) {
    choices_[i].row = --starts_[choices_[i].expert];
    picks_[choices_[i].row] = i / per_token;
  }
}

}  // namespace weir::cpu
