// What the three shapes of product share: finding a task, and choosing its format.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/coded_format.h"

namespace weir::cuda::kernels {

/// A band of one matrix, for a run of tokens.
struct ProductTask {
  /// Tasks that run together share their weights, or with experts, their inputs. Without experts
  /// this reads no memory.
  WEIR_DEVICE ProductTask(const ProductArgs& args, int number, bool early = false) {
    const Schedule& schedule = args.schedule;
    const int run = schedule.runs ? number / schedule.bands : number % schedule.run_count;
    band = schedule.runs ? number % schedule.bands : number / schedule.run_count;
    int index = 0;
    while (index + 1 < schedule.target_count && band >= args.targets[index + 1].first_band) ++index;
    target = &args.targets[index];
    band -= target->first_band;
    if (schedule.runs) {
      const VisitRun visits = early ? load_settled(schedule.runs + run) : load(schedule.runs + run);
      first_token = visits.first;
      tokens = visits.count;
      const Weights* expert = target->experts + visits.expert;
      weights = early ? load_settled(expert) : load(expert);
    } else {
      first_token = run * schedule.run_length;
      tokens = lesser(schedule.run_length, target->out.count - first_token);
      weights = target->weights;
    }
  }

  WEIR_DEVICE int rows() const { return lesser(weights.rows, target->out.width); }
  WEIR_DEVICE int blocks() const { return weights.reader.blocks(); }
  WEIR_DEVICE bool has_panel(int panel) const { return tokens > 0 && panel * panel_rows < rows(); }

  WEIR_DEVICE const std::byte* panel_data(int panel) const {
    return weights.data + panel * weights.panel_bytes();
  }

  /// The row must be in a panel that the matrix has.
  template <class Format>
  WEIR_DEVICE float row_scale(int row) const {
    if constexpr (!is_quantised(Format::arithmetic)) return 1;
    const auto* scales =
        as<float>(panel_data(static_cast<unsigned>(row) / panel_rows) + weights.row_scales());
    return load_settled(scales + (row & (panel_rows - 1)));
  }

  WEIR_DEVICE const std::byte* inputs(const Schedule& schedule) const {
    return target->inputs +
           std::size_t{1} * (schedule.visits ? 0 : first_token) * target->row_bytes;
  }

  /// Where a token's blocks begin among those. The last token stands in for those past the run's
  /// end, whose results are dropped.
  WEIR_DEVICE unsigned input_offset(const Schedule& schedule, int token) const {
    token = lesser(token, tokens - 1);
    if (schedule.visits) token = load(&schedule.visits[first_token + token].token);
    return static_cast<unsigned>(token) * target->row_bytes;
  }

  const Target* target;
  Weights weights;
  int band;
  int first_token;
  int tokens;
};

/// A product's first step. The next kernel starts only once the routing has settled, so the
/// experts' second product can fetch its weights early, as every product without experts does.
WEIR_DEVICE void await_routing(const Schedule& schedule) {
  if (schedule.runs && !schedule.routed_earlier) await_earlier();
  let_next_start();
}

/// Where a panel's tiles are in the weights.
struct PanelTiles {
  template <class Format>
  WEIR_DEVICE PanelTiles(const Format& format, const std::byte* panel) : first(panel) {
    if constexpr (is_quantised(Format::arithmetic)) {
      tile_step = format.tile_bytes;
      block_step = panel_tiles * format.tile_bytes;
    } else {
      tile_step = tile_rows * format.row_bytes;
      block_step = block_columns * sizeof(Half);
    }
  }

  WEIR_DEVICE Tile<false> at(int block, int tile) const {
    return {first + (block * block_step + tile * tile_step)};
  }

  const std::byte* first;
  int tile_step;
  int block_step;
};

/// A panel's results for N runs of eight tokens, as they grow block by block.
template <class Format, int N>
class PanelTotals {
 public:
  /// `multiply(sums)` adds the block's products to the sums. The tiles are the block's.
  template <class Memory, class Inputs, class Multiply>
  WEIR_DEVICE void add(const Format& format, const Memory (&tiles)[panel_tiles],
                       const Inputs& inputs, const Multiply& multiply) {
    const auto scale_of = [&](int n) { return load(as<float>(inputs(n) + input_bytes(kind))); };
    if constexpr (kind == Arithmetic::f16) {
      // The tensor cores add to the totals themselves, which so take each block's unit in turn.
#pragma unroll
      for (int n = 0; n < N; ++n) {
        const float unit = scale_of(n);
        rescale(n, units_[n] * fast_inverse(unit));
        units_[n] = unit;
      }
      multiply(totals);
    } else if constexpr (kind == Arithmetic::bf16) {
      multiply(totals);
    } else {
      typename Format::Sum sums[panel_tiles][N][4] = {};
      multiply(sums);
      const Floats<2> rows[] = {format.block_scales(tiles[0]), format.block_scales(tiles[1])};
#pragma unroll
      for (int n = 0; n < N; ++n) {
        const Floats<2> tokens = is_quantised(kind) ? for_results(scale_of(n)) : Floats<2>{{1, 1}};
#pragma unroll
        for (int e = 0; e < 4 * panel_tiles; ++e) {
          const int tile = e / 4;
          const int i = e % 4;
          const float sum = static_cast<float>(sums[tile][n][i]) * rows[tile][i >> 1];
          totals[tile][n][i] = fmaf(sum, tokens[i & 1], totals[tile][n][i]);
        }
      }
    }
  }

  /// After the last block.
  WEIR_DEVICE void finish() {
    if constexpr (kind == Arithmetic::f16) {
#pragma unroll
      for (int n = 0; n < N; ++n) rescale(n, units_[n]);
    }
  }

  float totals[panel_tiles][N][4] = {};

 private:
  static constexpr Arithmetic kind = Format::arithmetic;

  /// A lane reads token g, but its results are for tokens 2t and 2t + 1.
  static WEIR_DEVICE Floats<2> for_results(float own) {
    return {{shuffle(own, 8 * lane_t()), shuffle(own, 8 * lane_t() + 4)}};
  }

  WEIR_DEVICE void rescale(int n, float own) {
    const Floats<2> factors = for_results(own);
#pragma unroll
    for (int e = 0; e < 4 * panel_tiles; ++e) totals[e / 4][n][e % 4] *= factors[e % 2];
  }

  float units_[N] = {};
};

template <int Decoder = 0, class Kernel>
WEIR_DEVICE void run_coded(Kernel& kernel, const Weights& weights) {
  if constexpr (Decoder == compiled_form_count) {
    kernel.run(CodedFormat(weights.codes, weights.codes.form));
  } else if (weights.codes.decoder == Decoder) {
    constexpr CodeForm form = compiled_forms[Decoder];
    kernel.run(CodedFormat(weights.codes, form));
  } else {
    run_coded<Decoder + 1>(kernel, weights);
  }
}

template <class Format>
WEIR_DEVICE Format rotated(const ProductTask& task) {
  Format format{};
  if constexpr (requires { format.tokens; }) format.tokens = task.tokens;
  return format;
}

/// Calls `kernel.run` with the weights' format. The kernel names its own formats for q4 and q8, and
/// the last arithmetic that it has.
template <class Kernel>
WEIR_DEVICE void run_format(Kernel& kernel, const ProductTask& task) {
  const Weights& weights = task.weights;
  const Reader& reader = weights.reader;
  const int term_bytes = reader.blocks() * block_columns * sizeof(Half);
  if (reader.arithmetic == Arithmetic::int8) {
    if (reader.bits == 4) return kernel.run(rotated<typename Kernel::Q4>(task));
    return kernel.run(rotated<typename Kernel::Q8>(task));
  }
  if constexpr (Kernel::last >= Arithmetic::bf16) {
    if (reader.arithmetic == Arithmetic::bf16) return kernel.run(Bf16Format{{}, term_bytes});
  }
  if constexpr (Kernel::last >= Arithmetic::split) {
    if (reader.arithmetic == Arithmetic::split) {
      return kernel.run(SplitFormat{{}, reader.bits / 16 * term_bytes, term_bytes, weights.terms});
    }
  }
  run_coded(kernel, weights);
}

}  // namespace weir::cuda::kernels
