// Routing, and the sum of the experts' outputs. The products between them are in products.h.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"
#include "cuda/kernels/ranks.h"

namespace weir::cuda::kernels {

/// By one warp, whose lanes hold N logits each. A NaN among them makes every weight a NaN. Lane i
/// returns the ith choice.
template <int N>
WEIR_DEVICE Choice choose_experts(const RouteArgs& args, int token) {
  const int experts = args.logits.width;
  const bool is_shared = lane_index() == args.active && args.shared_gates.data;
  const float shared_gate = is_shared ? load(row_of(args.shared_gates, token)) : 0;
  Word keys[N];
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const int expert = j * warp_size + lane_index();
    keys[j] = expert < experts ? rank_of(load(row_of(args.logits, token) + expert), 0) >> 32 : 0;
  }
  const auto best_key = [&] {
    Word best = 0;
#pragma unroll
    for (const Word key : keys) best = greater(best, key);
    return largest_in_warp(best);
  };
  const float largest = score_of(Rank{best_key()} << 32);
  const auto weight_of = [&](Word key) { return fast_exp(score_of(Rank{key} << 32) - largest); };

  float total = 0;
  if (!args.renormalise) {
#pragma unroll
    for (const Word key : keys) total += key == 0 ? 0 : weight_of(key);
  }
  Choice own{experts, sigmoid(shared_gate)};
#pragma unroll 1
  for (int i = 0; i < args.active; ++i) {
    const Word best = best_key();
    int first = N;
#pragma unroll
    for (int j = N - 1; j >= 0; --j) first = keys[j] == best ? j : first;
    // With its bits inverted, the lowest index is the largest.
    const int expert = static_cast<int>(~largest_in_warp(~(first * warp_size + lane_index())));
    const int taken = expert % warp_size == lane_index() ? first : N;
#pragma unroll
    for (int j = 0; j < N; ++j) keys[j] = j == taken ? 0 : keys[j];
    if (i == lane_index()) own = {expert, weight_of(best)};
  }
  if (args.renormalise && lane_index() < args.active) total = own.weight;
  total = fold_lanes<Fold::sum>(total);
  if (!is_shared) own.weight /= total;
  return own;
}

/// By one warp: where each expert's visits and runs begin. Counts are exact as floats.
WEIR_DEVICE void lay_out_visits(RouteShared& shared, int experts, int run_length) {
  const int each = divide_up(experts, warp_size);
  const int first = lane_index() * each;
  const int end = lesser(first + each, experts);
  int own_visits = 0;
  int own_runs = 0;
  for (int expert = first; expert < end; ++expert) {
    shared.next_visit[expert] = own_visits;
    shared.first_run[expert] = own_runs;
    own_visits += shared.counts[expert];
    own_runs += divide_up(shared.counts[expert], run_length);
  }
  const int visits = static_cast<int>(running_sum(own_visits)) - own_visits;
  const int runs = static_cast<int>(running_sum(own_runs)) - own_runs;
  for (int expert = first; expert < end; ++expert) {
    shared.next_visit[expert] += visits;
    shared.first_run[expert] += runs;
  }
  if (lane_index() == warp_size - 1) shared.first_run[experts] = runs + own_runs;
}

/// Calls visit(number, expert) for this thread's share of the choices, whose loads overlap.
template <class Visit>
WEIR_DEVICE void for_choices(const Choice* choices, int count, const Visit& visit) {
  constexpr int threads = route_warps * warp_size;
  constexpr int run = 8;
  for (int first = thread_index(); first < count; first += run * threads) {
    int experts[run];
#pragma unroll
    for (int j = 0; j < run; ++j) {
      experts[j] = load(&choices[lesser(first + j * threads, count - 1)].expert);
    }
#pragma unroll
    for (int j = 0; j < run; ++j) {
      if (first + j * threads < count) visit(first + j * threads, experts[j]);
    }
  }
}

/// A counting sort. The order of an expert's visits is left to chance, and changes no result.
WEIR_DEVICE void sort_visits(const RouteArgs& args, int per_token) {
  constexpr int threads = route_warps * warp_size;
  RouteShared& shared = shared_memory<RouteShared>();
  const int experts = args.logits.width + 1;
  const int choices = args.logits.count * per_token;
  for (int expert = thread_index(); expert < experts; expert += threads) shared.counts[expert] = 0;
  sync_block();
  for_choices(args.choices, choices, [&](int, int expert) { count_up(shared.counts[expert]); });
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
  for_choices(args.choices, choices, [&](int i, int expert) {
    const int visit = count_up(shared.next_visit[expert]);
    store(&args.choices[i].visit, visit);
    store(args.visits + visit, {i / per_token, expert});
  });
}

WEIR_DEVICE void route(const RouteArgs& args) {
  let_next_start();
  if (block_index() == 0 && warp_index() == 0) prefetch(args.table, args.table_bytes);
  await_earlier();
  const int per_token = args.active + (args.shared_gates.data ? 1 : 0);
  const int token = block_index() * route_warps + warp_index();
  const bool alone = args.logits.count == 1;  // Then each choice is a visit, and a run.
  if (args.choose && token < args.logits.count) {
    Choice own = args.logits.width <= 8 * warp_size
                     ? choose_experts<8>(args, token)
                     : choose_experts<max_experts / warp_size>(args, token);
    own.visit = lane_index();
    if (lane_index() < per_token) {
      store(args.choices + token * per_token + own.visit, own);
      if (alone) store(args.visits + own.visit, {0, own.expert});
      if (alone) store(args.runs + own.visit, {own.expert, own.visit, 1});
    }
  }
  if (args.sort && !alone) sort_visits(args, per_token);
}

/// `Halved` outputs are as wide as a multiple of `combine_columns`.
template <bool Halved>
WEIR_DEVICE void combine_outputs(const CombineArgs& args) {
  const int width = args.residual.width;
  const int parts = divide_up(width, combine_columns * row_threads);
  const int token = block_index() / parts;
  const int start = block_index() % parts * combine_columns * row_threads;
  const auto column = [&](int i) {
    return start +
           (Halved ? combine_columns * thread_index() + i : i * row_threads + thread_index());
  };
  const Choice own =
      load(args.choices + token * args.per_token + lesser(lane_index(), args.per_token - 1));
  float* out = row_of(args.residual, token);
  float sums[combine_columns];
#pragma unroll
  for (int i = 0; i < combine_columns; ++i) sums[i] = column(i) < width ? load(out + column(i)) : 0;

  constexpr int run = 9;  // Visits whose loads overlap.
#pragma unroll 1
  for (int first = 0; first < args.per_token; first += run) {
    Words<Halved ? combine_columns / 2 : combine_columns> values[run] = {};
#pragma unroll
    for (int j = 0; j < run; ++j) {
      const std::size_t row =
          std::size_t{1} * shuffle_word(own.visit, (first + j) % warp_size) * width;
      if constexpr (Halved) {
        const Half* from = as<Half>(args.outputs.data) + row + column(0);
        if (column(0) < width) values[j] = load(as<Words<2>>(from));
      } else {
#pragma unroll
        for (int i = 0; i < combine_columns; ++i) {
          if (column(i) < width) values[j][i] = bits_of(load(args.outputs.data + row + column(i)));
        }
      }
    }
#pragma unroll
    for (int j = 0; j < run; ++j) {
      if (first + j >= args.per_token) break;
      const float weight = shuffle(own.weight, first + j);
#pragma unroll
      for (int i = 0; i < combine_columns; ++i) {
        const Word word = values[j][Halved ? i / 2 : i];
        sums[i] = fmaf(Halved ? from_bf16(word, i % 2) : from_bits(word), weight, sums[i]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < combine_columns; ++i) {
    if (column(i) < width) store(out + column(i), sums[i]);
  }
}

WEIR_DEVICE void combine(const CombineArgs& args) {
  await_inputs();
  args.halved ? combine_outputs<true>(args) : combine_outputs<false>(args);
}

}  // namespace weir::cuda::kernels
