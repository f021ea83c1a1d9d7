// The sampler. One kernel spreads over the vocabulary, to adjust it and sum up each stretch. Then a
// thread block for each draw reads only the stretches that can matter, and cuts without sorting.
// Weights are added as integers, so the order in which candidates are listed changes nothing.
#pragma once

#include <cfloat>

#include "base/integers.h"
#include "base/math.h"
#include "cuda/kernels/ranks.h"
#include "cuda/kernels/row_args.h"

namespace weir::cuda::kernels {

constexpr float min_weight = 0x1p-40F;
constexpr int stretch_lanes = stretch_tokens / warp_size;

/// By one warp, whose lanes have the tokens from `first` on, 32 apart.
WEIR_DEVICE void sum_up(const float (&scores)[stretch_lanes], int first, float factor,
                        Stretch* to) {
  Rank best = 0;
#pragma unroll
  for (int j = 0; j < stretch_lanes; ++j) {
    if (scores[j] != -INFINITY) best = greater(best, rank_of(scores[j], first + j * warp_size));
  }
  best = fold_lanes<Fold::largest>(best);
  float sum = 0;
#pragma unroll
  for (const float score : scores) {
    if (score != -INFINITY) sum += fast_exp((score - score_of(best)) * factor);
  }
  sum = fold_lanes<Fold::sum>(sum);
  if (lane_index() == 0) store(to, {best, sum});
}

WEIR_DEVICE void sample_scores(const SampleArgs& args) {
  await_inputs();
  constexpr int block_tokens = score_warps * stretch_tokens;
  const int parts = divide_up(args.width, block_tokens);
  const int index = block_index() / parts;
  const int start = block_index() % parts * block_tokens;
  const DeviceSamplingParams draw = load(args.draws + index);
  float* adjusted = shared_memory<ScoreShared>().scores;
  const int first = start + warp_index() * stretch_tokens + lane_index();

  float logits[stretch_lanes];
#pragma unroll
  for (int j = 0; j < stretch_lanes; ++j) {
    const int token = first + j * warp_size;
    logits[j] = token < args.width ? load(draw.logits + token) : -INFINITY;
    adjusted[token - start] = logits[j];
  }
  sync_block();
  for (int i = thread_index(); i < draw.adjustment_count; i += score_warps * warp_size) {
    const ops::Adjustment change = load(draw.adjustments + i);
    if (change.token < start || change.token >= start + block_tokens) continue;
    const float biased = adjusted[change.token - start] + change.bias;
    const float scaled = biased > 0 ? biased / change.repetition : biased * change.repetition;
    adjusted[change.token - start] = lesser(scaled - change.penalty, FLT_MAX);
  }
  sync_block();

  const int stretches = divide_up(args.width, stretch_tokens);
  const int stretch = first / stretch_tokens;
  if (stretch >= stretches) return;
  float scores[stretch_lanes];
#pragma unroll
  for (int j = 0; j < stretch_lanes; ++j) {
    const int token = first + j * warp_size;
    const bool allowed =
        draw.allowed_words == 0 ||
        (token / 64 < draw.allowed_words && load(draw.allowed + token / 64) >> token % 64 & 1);
    scores[j] = token < draw.tokens && allowed ? adjusted[token - start] : -INFINITY;
  }
#pragma unroll
  for (int j = 0; j < stretch_lanes; ++j) {
    const int token = first + j * warp_size;
    if (token < args.width)
      store(args.scores + std::size_t{1} * index * args.width + token, scores[j]);
  }
  sum_up(logits, first, 1, args.stretches + 2 * index * stretches + stretch);
  sum_up(scores, first, draw.factor, args.stretches + (2 * index + 1) * stretches + stretch);
}

/// A row of logits or of scores, and a list of some of their ranks. The whole block calls each
/// function, and every thread gets its result.
class Field {
 public:
  WEIR_DEVICE Field(const SampleArgs& args, const float* scores, int part, float factor)
      : shared_(shared_memory<DrawShared>()),
        scores_(scores),
        width_(args.width),
        stretch_count_(divide_up(args.width, stretch_tokens)),
        stretches_(args.stretches + (2 * block_index() + part) * stretch_count_),
        list_(args.lists + std::size_t{1} * block_index() * args.width),
        factor_(factor) {
    Rank best = 0;
    for (int i = thread_index(); i < stretch_count_; i += threads) {
      best = greater(best, load(&stretches_[i].best));
    }
    best_ = fold_block<Fold::largest>(best, shared_.integers);
  }

  WEIR_DEVICE Rank best() const { return best_; }

  WEIR_DEVICE float weight(Rank rank) const {
    return fast_exp((score_of(rank) - score_of(best_)) * factor_);
  }

  WEIR_DEVICE std::uint64_t mass(Rank rank) const {
    return static_cast<std::uint64_t>(weight(rank) / min_weight);
  }

  WEIR_DEVICE float total_weight() const {
    float sum = 0;
    for (int i = thread_index(); i < stretch_count_; i += threads) {
      const Stretch stretch = load(stretches_ + i);
      if (stretch.best != 0) sum += stretch.sum * weight(stretch.best);
    }
    return fold_block<Fold::sum>(sum, shared_.floats);
  }

  /// Calls `visit(rank)` for this thread's share of the list, from `floor` up.
  template <class Visit>
  WEIR_DEVICE void each(Rank floor, const Visit& visit) const {
    for (int i = thread_index(); i < listed_; i += threads) {
      if (const Rank rank = load(list_ + i); rank >= floor) visit(rank);
    }
  }

  /// Lists every token from `floor` up that is not banned.
  WEIR_DEVICE void list_from(Rank floor) {
    if (thread_index() == 0) shared_.listed = 0;
    sync_block();
    for (int first = warp_index(); first < stretch_count_; first += threads) {
      const int own = first + lane_index() * draw_warps;
      Word wanted = ballot(own < stretch_count_ && load(&stretches_[own].best) >= floor);
      for (; wanted != 0; wanted &= wanted - 1) {
        const int start = (first + lowest_bit(wanted) * draw_warps) * stretch_tokens + lane_index();
        float scores[stretch_lanes];
#pragma unroll
        for (int j = 0; j < stretch_lanes; ++j) {
          const int token = start + j * warp_size;
          scores[j] = token < width_ ? load(scores_ + token) : -INFINITY;
        }
#pragma unroll
        for (int j = 0; j < stretch_lanes; ++j) {
          const Rank rank = rank_of(scores[j], start + j * warp_size);
          if (scores[j] != -INFINITY && rank >= floor)
            store(list_ + count_up(shared_.listed), rank);
        }
      }
    }
    sync_block();
    listed_ = shared_.listed;
    sync_block();
  }

  /// Lists at least the `count` best, and returns a rank that only they reach. None of them is
  /// below the best of the `count`th best stretch.
  WEIR_DEVICE Rank list_best(int count) {
    const auto one = [](Rank) { return 1; };
    for (int i = thread_index(); i < stretch_count_; i += threads) {
      store(list_ + i, load(&stretches_[i].best));
    }
    listed_ = stretch_count_;
    const Rank floor = cut(1, count, one);
    list_from(floor);
    return cut(floor, count, one);
  }

  /// The highest rank from which on the list's measures add up to `target`, or else `floor`.
  /// It bisects, and each bound moves on to a rank that is in the list.
  template <class Measure>
  WEIR_DEVICE Rank cut(Rank floor, std::uint64_t target, const Measure& measure) const {
    Rank low = floor;
    Rank high = best_;
    while (low < high) {
      const Rank pivot = high - (high - low) / 2;
      std::uint64_t sum = 0;
      Rank above = high;
      Rank below = low;
      each(low, [&](Rank rank) {
        if (rank >= pivot) {
          sum += measure(rank);
          above = lesser(above, rank);
        } else {
          below = greater(below, rank);
        }
      });
      if (fold_block<Fold::sum>(sum, shared_.integers) >= target) {
        low = fold_block<Fold::least>(above, shared_.integers);
      } else {
        high = fold_block<Fold::largest>(below, shared_.integers);
      }
    }
    return low;
  }

 private:
  static constexpr int threads = draw_warps * warp_size;

  DrawShared& shared_;
  const float* scores_;
  int width_;
  int stretch_count_;
  const Stretch* stretches_;
  Rank* list_;
  int listed_ = 0;
  float factor_;
  Rank best_;
};

WEIR_DEVICE Token race(const Field& field, Rank floor, const DeviceSamplingParams& draw) {
  double best_time = INFINITY;
  int winner = index_of(field.best());
  field.each(floor, [&](Rank rank) {
    const float weight = field.weight(rank);
    if (weight < fmaxf(draw.min_p, min_weight)) return;
    const int token = index_of(rank);
    const std::uint64_t bits =
        math::random_bits(draw.noise, draw.ids ? load(draw.ids + token) : token);
    const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    // The variate -log(1 - u) is above u, so most tokens lose without a logarithm.
    if (uniform > 1.001 * best_time * weight) return;
    const double time = -log(1 - uniform) / weight;
    if (time < best_time || (time == best_time && token < winner)) {
      best_time = time;
      winner = token;
    }
  });
  // Positive doubles rank as their bits do.
  auto& room = shared_memory<DrawShared>().integers;
  const auto time = __builtin_bit_cast(std::uint64_t, best_time);
  const bool fastest = fold_block<Fold::least>(time, room) == time;
  return static_cast<Token>(fold_block<Fold::least>(fastest ? winner : ~Rank{0}, room));
}

/// -1 if every token is banned.
WEIR_DEVICE Token choose(const SampleArgs& args, const DeviceSamplingParams& draw) {
  Field field(args, args.scores + std::size_t{1} * block_index() * args.width, 1, draw.factor);
  if (field.best() == 0) return -1;
  if (draw.factor == 0 || draw.top_k == 1) return index_of(field.best());

  Rank floor = 0;
  double total = 0;
  if (draw.top_k > 0) {
    floor = field.list_best(draw.top_k);
    std::uint64_t mass = 0;
    field.each(floor, [&](Rank rank) { mass += field.mass(rank); });
    total = fold_block<Fold::sum>(mass, shared_memory<DrawShared>().integers);
  } else {
    // All the tokens below this weigh less together than what top-p cuts off.
    const float sum = field.total_weight();
    const float least = fmaxf(min_weight, fmaxf((1 - draw.top_p) * sum / draw.tokens, draw.min_p));
    floor = rank_of(score_of(field.best()) + logf(least / 2) / draw.factor, args.width);
    field.list_from(floor);
    total = double{sum} / min_weight;
  }
  if (draw.top_p < 1) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): the mass is positive.
    floor = field.cut(floor, static_cast<std::uint64_t>(total * draw.top_p + 0.5),
                      [&](Rank rank) { return field.mass(rank); });
  }
  return race(field, floor, draw);
}

WEIR_DEVICE void sample_draws(const SampleArgs& args) {
  await_inputs();
  using Fault = ops::Sample::Fault;
  const DeviceSamplingParams draw = load(args.draws + block_index());
  Field logits(args, draw.logits, 0, 1);
  const float largest = score_of(logits.best());
  DeviceSample drawn{};
  if (logits.best() == 0 || largest == INFINITY) {
    drawn.fault = Fault::non_finite_logit;
  } else if (drawn.token = draw.forced >= 0 ? draw.forced : choose(args, draw); drawn.token < 0) {
    drawn.fault = Fault::nothing_allowed;
  } else if (draw.logprobs >= 0) {
    const float log_total = logf(logits.total_weight());
    drawn.logprob = load(draw.logits + drawn.token) - largest - log_total;
    if (draw.logprobs > 0) {
      int& count = shared_memory<DrawShared>().listed;
      const Rank floor = logits.list_best(draw.logprobs);
      if (thread_index() == 0) count = 0;
      sync_block();
      logits.each(floor, [&](Rank rank) {
        store(args.top + draw.first_top + count_up(count),
              {rank, index_of(rank), score_of(rank) - largest - log_total});
      });
      sync_block();
      drawn.top_count = count;
    }
  }
  if (thread_index() == 0) store(args.results + block_index(), drawn);
}

}  // namespace weir::cuda::kernels
