// Products of packed weights with encoded activations. A warp takes a panel at a time. Weights go
// straight to its registers, some slices ahead of their use, as no other warp wants them.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/formats.h"

namespace weir::cuda::kernels {

/// What one thread block computes: a band of one matrix, for a run of tokens. The kernels' loops
/// have no registers to spare, so they work it out again for their results.
struct ProductTask {
  /// Without experts this reads no memory, so the weights can be on their way before the inputs
  /// are ready. Blocks that run together share their weights, or with experts, their inputs.
  WEIR_DEVICE ProductTask(const ProductArgs& args, int run_length) {
    const int run = args.runs ? block_index() / args.bands : block_index() % args.run_count;
    band = args.runs ? block_index() % args.bands : block_index() / args.run_count;
    int index = 0;
    while (index + 1 < args.target_count && band >= args.targets[index + 1].first_band) ++index;
    target = &args.targets[index];
    band -= target->first_band;
    if (args.runs) {
      await_inputs();
      const VisitRun visits = load(args.runs + run);
      first_token = visits.first;
      tokens = visits.count;
      weights = load(target->experts + visits.expert);
    } else {
      first_token = run * run_length;
      tokens = lesser(run_length, target->out.count - first_token);
      weights = target->weights;
    }
    first_input = target->inputs + static_cast<std::size_t>(first_token) * target->row_bytes;
  }

  WEIR_DEVICE int rows() const { return lesser(weights.rows, target->out.width); }
  WEIR_DEVICE int blocks() const { return divide_up(weights.columns, block_columns); }

  /// The last token stands in for those past the run's end, whose results are dropped.
  WEIR_DEVICE const std::byte* inputs(int token, int offset) const {
    return first_input +
           static_cast<unsigned>(lesser(token, tokens - 1) * target->row_bytes + offset);
  }

  /// A panel's results for eight tokens. All is read before any is written, so the loads overlap.
  WEIR_DEVICE void write(const float (&upper)[4], const float (&lower)[4], int panel,
                         int first) const {
    const auto row = [&](int i) { return panel * panel_rows + lane_g() + i / 2 * 8; };
    const auto token = [&](int i) { return first + 2 * lane_t() + i % 2; };
    const auto wanted = [&](int i) { return row(i) < rows() && token(i) < tokens; };
    const auto place = [&](int i) { return row_of(target->out, first_token + token(i)) + row(i); };
    float sums[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      sums[i] = i < 4 ? upper[i % 4] : lower[i % 4];
      if (target->add && wanted(i)) sums[i] += load(place(i));
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (wanted(i)) store(place(i), sums[i]);
    }
  }

  const Target* target;
  Weights weights;
  int band;
  int first_token;
  int tokens;
  const std::byte* first_input;
};

/// A warp's walk along one panel, through every `stride`th block, with `Ahead` slices in flight.
template <class Format, int Ahead>
class PanelWalk {
 public:
  WEIR_DEVICE PanelWalk(const Format& format, const ProductTask& task, int panel, int first,
                        int stride)
      : format_(format),
        step_bytes_(stride * panel_tiles * format_.tile_bytes),
        left_(panel * panel_rows < task.rows() ? divide_up(task.blocks() - first, stride) : 0),
        block_(task.weights.data + (static_cast<std::size_t>(panel) * task.blocks() + first) *
                                       panel_tiles * format_.tile_bytes) {
    if (done()) return;
#pragma unroll
    for (int i = 0; i < Ahead; ++i) fetch(ring_[i], block_, i);
#pragma unroll
    for (int steps = 0; steps <= blocks_ahead; ++steps) prefetch_block(steps);
  }

  WEIR_DEVICE bool done() const { return left_ <= 0; }

  /// Gives the next block's term to `take(tile, n, term)`, for each run n of eight tokens.
  template <int N, class Inputs, class Take>
  WEIR_DEVICE void next(const Inputs& inputs, const Take& take) {
    const Floats<2> row_scales[] = {format_.row_scales(block_),
                                    format_.row_scales(block_ + format_.tile_bytes)};
    typename Format::Sum sums[panel_tiles][N][4] = {};
#pragma unroll 1
    for (int first = 0; first < block_slices; first += Ahead) {
      const bool last = first + Ahead == block_slices;
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        const typename Format::Factor factors[] = {format_.unpack(ring_[i][0]),
                                                   format_.unpack(ring_[i][1])};
        if (!last || left_ > 1) {
          fetch(ring_[i], last ? block_ + step_bytes_ : block_, last ? i : first + Ahead + i);
        }
        format_.accumulate(sums, factors, first + i, inputs);
      }
    }
    block_ += step_bytes_;
    --left_;
    prefetch_block(blocks_ahead);

#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Floats<2> scales = input_scales(inputs(8 * n + lane_g()));
#pragma unroll
      for (int tile = 0; tile < panel_tiles; ++tile) {
        Floats<4> term;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          term[i] = static_cast<float>(sums[tile][n][i]) * row_scales[tile][i / 2] * scales[i % 2];
        }
        take(tile, n, term);
      }
    }
  }

 private:
  using Slice = typename Format::Slice;

  static constexpr int blocks_ahead = 2;  ///< On their way to the L2 cache.

  /// A lane reads token g, but its results are for tokens 2t and 2t + 1.
  static WEIR_DEVICE Floats<2> input_scales(const std::byte* block) {
    constexpr Arithmetic kind = Format::arithmetic;
    if (kind == Arithmetic::bf16 || kind == Arithmetic::split) return {{1, 1}};
    const float own = load(as<float>(block + input_bytes(kind)));
    return {{shuffle(own, 8 * lane_t()), shuffle(own, 8 * lane_t() + 4)}};
  }

  WEIR_DEVICE void fetch(Slice (&slices)[panel_tiles], const std::byte* block, int slice) const {
    slices[0] = format_.fetch(block, slice);
    slices[1] = format_.fetch(block + format_.tile_bytes, slice);
  }

  WEIR_DEVICE void prefetch_block(int steps) const {
    constexpr int line = 128;
    if (steps >= left_) return;
#pragma unroll 1
    for (int at = lane_index() * line; at < panel_tiles * format_.tile_bytes;
         at += warp_size * line) {
      prefetch(block_ + steps * step_bytes_ + at);
    }
  }

  const Format format_;
  const int step_bytes_;
  int left_;
  const std::byte* block_;
  Slice ring_[Ahead][panel_tiles];
};

/// Several warps share a panel, and take a block each in every round. The first two of them then
/// add up the round's terms in order, for eight tokens each.
struct Narrow {
  static constexpr int run_length = narrow_tokens;

  static WEIR_DEVICE Codes& codes() { return shared_memory<NarrowShared>().codes; }

  template <class Format>
  static WEIR_DEVICE void run(const ProductArgs& args, const ProductTask& task,
                              const Format& format) {
    const int team = args.panel_warps;
    const int member = warp_index() & (team - 1);
    const int panel = (task.band * product_warps + warp_index()) / team;
    PanelWalk<Format, Format::slices_ahead> walk(format, task, panel, member, team);
    if (!args.runs) await_inputs();

    // A lane reads tokens g and g + 8.
    const std::byte* input = task.inputs(lane_g(), member * input_stride(Format::arithmetic));
    const auto apart = static_cast<int>(task.inputs(lane_g() + 8, 0) - task.inputs(lane_g(), 0));
    const bool adds = 8 * member < task.tokens && panel * panel_rows < task.rows();
    auto& sums = shared_memory<NarrowShared>().sums[warp_index()];
    sums[0][lane_index()] = sums[1][lane_index()] = {};
    for (int first = 0; first < task.blocks(); first += team) {
      auto& terms = shared_memory<NarrowShared>().terms[first & team ? 1 : 0];  // In turn.
      if (!walk.done()) {
        walk.template next<narrow_tokens / 8>(
            [&](int token) { return token < 8 ? input : input + apart; },
            [&](int tile, int n, const Floats<4>& term) {
              terms[warp_index()][tile][n][lane_index()] = term;
            });
        input += team * input_stride(Format::arithmetic);
      }
      sync_block();
      if (!adds) continue;
#pragma unroll
      for (int tile = 0; tile < panel_tiles; ++tile) {
        Floats<4> sum = sums[tile][lane_index()];
#pragma unroll 2
        for (int other = 0; other < lesser(team, task.blocks() - first); ++other) {
          const Floats<4> term = terms[warp_index() - member + other][tile][member][lane_index()];
#pragma unroll
          for (int i = 0; i < 4; ++i) sum[i] += term[i];
        }
        sums[tile][lane_index()] = sum;
      }
    }
    if (!adds) return;
    const ProductTask again(args, run_length);
    again.write(sums[0][lane_index()].values, sums[1][lane_index()].values,
                (again.band * product_warps + warp_index()) / team, 8 * member);
  }
};

/// Each warp has a panel of its own. The activations come through shared memory, a block ahead.
struct Wide {
  static constexpr int run_length = wide_tokens;

  static WEIR_DEVICE Codes& codes() { return shared_memory<WideHalfShared>().codes; }

  template <class Format>
  static WEIR_DEVICE void run(const ProductArgs& args, const ProductTask& task,
                              const Format& format) {
    auto& stages = shared_memory<WideShared<Format::arithmetic>>().inputs;
    const auto stage = [&](int block) {
      constexpr int threads = product_warps * warp_size / wide_tokens;  // For each token.
      constexpr int bytes = input_bytes(Format::arithmetic);
      const int at = thread_index() % threads * 16;
      const int token = thread_index() / threads;
      const std::byte* from = task.inputs(token, block * input_stride(Format::arithmetic) + at);
      std::byte* to = &stages[block % 2][token][at];
#pragma unroll
      for (int i = 0; i < bytes; i += threads * 16) copy_async(to + i, from + i);
      if (at == 0) copy_async(to + bytes, from + bytes);
    };

    const int panel = task.band * product_warps + warp_index();
    PanelWalk<Format, 1> walk(format, task, panel, 0, 1);
    if (!args.runs) await_inputs();
    stage(0);

    constexpr int runs = wide_tokens / 8;
    float sums[panel_tiles][runs][4] = {};
    for (int block = 0; block < task.blocks(); ++block) {
      await_copies();
      sync_block();
      if (block + 1 < task.blocks()) stage(block + 1);
      if (walk.done()) continue;
      walk.template next<runs>(
          [&](int token) -> const std::byte* { return stages[block % 2][token]; },
          [&](int tile, int n, const Floats<4>& term) {
#pragma unroll
            for (int i = 0; i < 4; ++i) sums[tile][n][i] += term[i];
          });
    }
    const ProductTask again(args, run_length);
#pragma unroll
    for (int n = 0; n < runs; ++n) {
      again.write(sums[0][n], sums[1][n], again.band * product_warps + warp_index(), 8 * n);
    }
  }
};

/// Experts of another arithmetic are left to a launch of their own kernel.
template <class Shape, Arithmetic Kind>
WEIR_DEVICE void product(const ProductArgs& args) {
  const ProductTask task(args, Shape::run_length);
  const Weights& weights = task.weights;
  if (task.tokens == 0 || weights.arithmetic != Kind) return;
  if constexpr (Kind == Arithmetic::f16) {
    if (thread_index() == 0) Shape::codes() = weights.codes;  // There are no registers for them.
    sync_block();
    Shape::run(args, task, CodedFormat{weights.bits, weights.tile_bytes, Shape::codes()});
  } else if constexpr (Kind == Arithmetic::bf16) {
    Shape::run(args, task, Bf16Format());
  } else if constexpr (Kind == Arithmetic::split) {
    Shape::run(args, task, SplitFormat{weights.bits, weights.tile_bytes});
  } else if (weights.bits == 4) {
    Shape::run(args, task, RotatedFormat<4>());
  } else {
    Shape::run(args, task, RotatedFormat<8>());
  }
}

}  // namespace weir::cuda::kernels
