// Routing, and the sum of the experts' outputs. The products between them are in products.h.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"
#include "cuda/kernels/ranks.h"

namespace weir::cuda::kernels {

/// By one warp. A NaN among the logits makes every weight a NaN.
WEIR_DEVICE void choose_experts(const RouteArgs& args, int token, Choice* choices) {
  const float* logits = row_of(args.logits, token);
  const int experts = args.logits.width;
  const auto best_below = [&](Rank bound) {
    Rank best = 0;
#pragma unroll 8
    for (int expert = lane_index(); expert < experts; expert += warp_size) {
      const Rank rank = rank_of(load(logits + expert), expert);
      if (rank < bound) best = greater(best, rank);
    }
    return fold_lanes<Fold::largest>(best);
  };

  // Lane i keeps the ith choice.
  Rank rank = best_below(~Rank{0});
  Rank own = rank;
  const float largest = score_of(rank);
  for (int i = 1; i < args.active; ++i) {
    rank = best_below(rank);
    if (i == lane_index()) own = rank;
  }
  const float weight = lane_index() < args.active ? fast_exp(score_of(own) - largest) : 0;
  float total = weight;
  if (!args.renormalise) {
    total = 0;
    for (int expert = lane_index(); expert < experts; expert += warp_size) {
      total += fast_exp(load(logits + expert) - largest);
    }
  }
  total = fold_lanes<Fold::sum>(total);
  if (lane_index() < args.active) store(choices + lane_index(), {index_of(own), weight / total, 0});
  if (lane_index() == 0 && args.shared_gates) {
    store(choices + args.active, {experts, sigmoid(load(args.shared_gates + token)), 0});
  }
}

/// By one warp: where each expert's visits and runs begin. Counts are exact as floats.
WEIR_DEVICE void lay_out_visits(RouteShared& shared, int experts, int run_length) {
  float visits = 0;
  float runs = 0;
  for (int first = 0; first < experts; first += warp_size) {
    const int expert = first + lane_index();
    const int count = expert < experts ? shared.counts[expert] : 0;
    const int own_runs = divide_up(count, run_length);
    visits += running_sum(count);
    runs += running_sum(own_runs);
    if (expert < experts) {
      shared.next_visit[expert] = static_cast<int>(visits) - count;
      shared.first_run[expert] = static_cast<int>(runs) - own_runs;
    }
    visits = shuffle(visits, warp_size - 1);
    runs = shuffle(runs, warp_size - 1);
  }
  if (lane_index() == 0) shared.first_run[experts] = static_cast<int>(runs);
}

/// A counting sort. The order of an expert's visits is left to chance, and changes no result.
WEIR_DEVICE void sort_visits(const RouteArgs& args, int per_token) {
  constexpr int threads = route_warps * warp_size;
  RouteShared& shared = shared_memory<RouteShared>();
  const int experts = args.logits.width + 1;
  const int choices = args.logits.count * per_token;
  for (int expert = thread_index(); expert < experts; expert += threads) shared.counts[expert] = 0;
  sync_block();
  for (int i = thread_index(); i < choices; i += threads) {
    count_up(shared.counts[load(&args.choices[i].expert)]);
  }
  sync_block();
  if (warp_index() == 0) lay_out_visits(shared, experts, args.run_length);
  sync_block();

  for (int expert = thread_index(); expert < experts; expert += threads) {
    VisitRun* run = args.runs + shared.first_run[expert];
    for (int done = 0; done < shared.counts[expert]; done += args.run_length) {
      store(run++, {expert, shared.next_visit[expert] + done,
                    lesser(args.run_length, shared.counts[expert] - done)});
    }
  }
  for (int run = shared.first_run[experts] + thread_index(); run < args.run_count; run += threads) {
    store(args.runs + run, {});
  }
  sync_block();
  for (int i = thread_index(); i < choices; i += threads) {
    const int expert = load(&args.choices[i].expert);
    const int visit = count_up(shared.next_visit[expert]);
    store(&args.choices[i].visit, visit);
    store(args.visits + visit, {i / per_token, expert});
  }
}

WEIR_DEVICE void route(const RouteArgs& args) {
  await_inputs();
  const int per_token = args.active + (args.shared_gates ? 1 : 0);
  const int token = block_index() * route_warps + warp_index();
  if (args.choose && token < args.logits.count) {
    choose_experts(args, token, args.choices + token * per_token);
  }
  if (args.sort) sort_visits(args, per_token);
}

WEIR_DEVICE void combine(const CombineArgs& args) {
  await_inputs();
  const int parts = divide_up(args.residual.width, row_threads);
  const int token = block_index() / parts;
  const int column = block_index() % parts * row_threads + thread_index();
  if (column >= args.residual.width) return;
  float* out = row_of(args.residual, token) + column;
  float sum = load(out);
#pragma unroll 4
  for (int i = 0; i < args.per_token; ++i) {
    const Choice choice = load(args.choices + token * args.per_token + i);
    sum = fmaf(load(row_of(args.outputs, choice.visit) + column), choice.weight, sum);
  }
  store(out, sum);
}

}  // namespace weir::cuda::kernels
