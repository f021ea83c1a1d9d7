#include "cuda/expert_table.h"

#include <algorithm>

#include "base/error.h"

namespace weir::cuda {

ExpertTable::ExpertTable(Context& context, const ops::Experts& weights)
    : experts_(weights.routed.begin(), weights.routed.end()) {
  if (std::ssize(weights.routed) > max_experts ||
      weights.active + (weights.shared_gate ? 1 : 0) > warp_size) {
    fail(ErrorKind::bad_model, "a GPU takes at most ", max_experts, " experts, and ", warp_size,
         " for each token; use --device cpu");
  }
  if (weights.shared_gate) experts_.push_back(weights.shared);
  bytes = static_cast<int>(round_up(roles.size() * experts_.size() * sizeof(Weights), alignment));
  memory_ = context.allocate(bytes);
  for (std::size_t i = 0; i < roles.size(); ++i) {
    Matrices& role = roles[i];
    role.table = reinterpret_cast<const Weights*>(memory_.get()) + i * experts_.size();
    for (const ops::FeedForward& expert : experts_) role.include(*matrices_of(expert)[i]);
    if (role.is_turned && !role.one_input) {
      fail(ErrorKind::bad_model,
           "on a GPU, a layer's experts must all have the same rotation; use --device cpu");
    }
  }
  roles[1].follows_gates = std::ranges::all_of(experts_, [](const ops::FeedForward& expert) {
    const PackedMatrix& gate = packed(expert.gate);
    const PackedMatrix& up = packed(expert.up);
    return gate.shares_input(up) &&
           block_lines(gate.weights.reader) == block_lines(up.weights.reader);
  });
  upload(context.queue);
}

void ExpertTable::upload(Queue& queue) const {
  std::vector<Weights> all;
  for (std::size_t role = 0; role < roles.size(); ++role) {
    for (const ops::FeedForward& expert : experts_) {
      Weights& weights = all.emplace_back(matrices_of(expert)[role]->weights);
      if (!weights.data) weights.rows = 0;
    }
  }
  queue.upload(std::as_bytes(std::span(all)), memory_.get());
}

}  // namespace weir::cuda
