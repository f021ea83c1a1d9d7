// What both forms of the Gated DeltaNet mixer do around the rule itself: the convolution before it,
// and the gated norm after it.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/mixer_args.h"

namespace weir::cuda::kernels {

/// A head's vector, across a warp: each lane has four neighbours.
using HeadVector = Floats<delta_size / warp_size>;

/// One value head of one segment.
struct DeltaHead {
  WEIR_DEVICE DeltaHead(const DeltaArgs& args, const ops::Segment& of, int index)
      : op(args.op), segment(of), head(index) {}

  WEIR_DEVICE DeltaState* slot(int index) const {
    return index == ops::no_slot ? nullptr : as<DeltaState>(share_of(op.states, index)) + head;
  }

  /// The queries, keys or values, as one warp sees them.
  struct Part {
    int index;
    int channel;  ///< The lane's first.
    bool exists;  ///< Otherwise the head is smaller, and the lane has zeros.
  };

  WEIR_DEVICE Part part(int index) const {
    const ops::DeltaShape& shape = op.shape;
    const int key_head =
        shape.tiled_heads ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
    const int first = index == 2 ? 2 * shape.key_heads * shape.key_size + head * shape.value_size
                                 : (index * shape.key_heads + key_head) * shape.key_size;
    const int own = 4 * lane_index();
    return {index, first + own, own < (index == 2 ? shape.value_size : shape.key_size)};
  }

  /// The convolution's input at a token of the segment, or at one of the three before it.
  WEIR_DEVICE HeadVector input(const Part& part, int token) const {
    const DeltaState* before = as<DeltaState>(share_of(op.states, segment.state_from)) + head;
    const float* from = token < 0 ? before->window[part.index][0] +
                                        (window_rows + token) * delta_size + 4 * lane_index()
                                  : row_of(op.qkv, segment.first_row + token) + part.channel;
    const bool exists =
        part.exists && token < segment.rows && (token >= 0 || segment.state_from != ops::no_slot);
    return exists ? load(as<HeadVector>(from)) : HeadVector{};
  }

  using Taps = HeadVector[ops::conv_taps];

  WEIR_DEVICE void read_taps(Taps& taps, const Part& part) const {
#pragma unroll
    for (int tap = 0; tap < ops::conv_taps; ++tap) {
      const float* from = op.conv + tap * op.qkv.width + part.channel;
      taps[tap] = part.exists ? load_settled(as<HeadVector>(from)) : HeadVector{};
    }
  }

  /// By one warp: gives `take(t, vector)` the queries, keys or values of N tokens from `first` on.
  template <int N, class Take>
  WEIR_DEVICE void convolve(const Part& part, const Taps& taps, int first, const Take& take) const {
    HeadVector rows[window_rows + N];
#pragma unroll
    for (int t = 0; t < window_rows + N; ++t) rows[t] = input(part, first + t - window_rows);
    const float length = part.index == 0 ? fast_inverse_root(op.shape.key_size) : 1;
#pragma unroll
    for (int t = 0; t < N; ++t) {
      HeadVector x{};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int tap = 0; tap < ops::conv_taps; ++tap) {
          x[j] = fmaf(taps[tap][j], rows[t + tap][j], x[j]);
        }
        x[j] = first + t < segment.rows ? silu(x[j]) : 0;
      }
      const float factor = length * fast_inverse_root(squares(x) + 1e-6F);
      scale(x, part.index < 2 ? factor : 1);
      take(t, x);
    }
  }

  /// The head's decay and its time bias.
  WEIR_DEVICE Floats<2> rates() const {
    return {{load_settled(op.decay + head), load_settled(op.dt_bias + head)}};
  }

  /// The logarithm of the decay, and β. A token past the end changes nothing.
  WEIR_DEVICE Floats<2> gates(const Floats<2>& rates, int token) const {
    if (token >= segment.rows) return {};
    const float a = load(row_of(op.a, segment.first_row + token) + head) + rates[1];
    const float b = load(row_of(op.b, segment.first_row + token) + head);
    return {{rates[0] * (a > 20 ? a : log1pf(fast_exp(a))), sigmoid(b)}};
  }

  WEIR_DEVICE HeadVector norm_weights() const {
    return has_output(0) ? load_settled(as<HeadVector>(op.norm.weights) + lane_index())
                         : HeadVector{};
  }

  WEIR_DEVICE HeadVector output_gate(int token) const {
    return has_output(token) ? load(output_in(op.z, token)) : HeadVector{};
  }

  /// By one warp: the gated norm of Sᵀq, which is in shared memory.
  WEIR_DEVICE void write_output(int token, const float* values, const HeadVector& weights,
                                const HeadVector& gate) const {
    HeadVector x = as<HeadVector>(values)[lane_index()];
    scale(x, fast_inverse_root(squares(x) * fast_inverse(op.shape.value_size) + op.norm.epsilon));
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      x[j] = x[j] * weights[j] * ((op.shape.sigmoid_gate ? 1 : gate[j]) * sigmoid(gate[j]));
    }
    if (has_output(token)) store(output_in(op.out, token), x);
  }

  /// By one warp, once nothing else will read the old window, which this may overwrite.
  WEIR_DEVICE void save_window(const Part& part) const {
    if (segment.state_to == ops::no_slot) return;
    HeadVector rows[window_rows];
#pragma unroll
    for (int r = 0; r < window_rows; ++r) rows[r] = input(part, segment.rows - window_rows + r);
#pragma unroll
    for (int r = 0; r < window_rows; ++r) {
      store(as<HeadVector>(slot(segment.state_to)->window[part.index][r]) + lane_index(), rows[r]);
    }
  }

  const ops::GatedDelta& op;
  const ops::Segment segment;
  const int head;

 private:
  WEIR_DEVICE bool has_output(int token) const {
    return op.out.data && token < segment.rows && 4 * lane_index() < op.shape.value_size;
  }

  WEIR_DEVICE HeadVector* output_in(const ops::Rows& rows, int token) const {
    return as<HeadVector>(row_of(rows, segment.first_row + token) + head * op.shape.value_size) +
           lane_index();
  }

  static WEIR_DEVICE float squares(const HeadVector& x) {
    return fold_lanes<Fold::sum>(fmaf(x[0], x[0], x[1] * x[1]) + fmaf(x[2], x[2], x[3] * x[3]));
  }

  static WEIR_DEVICE void scale(HeadVector& x, float factor) {
#pragma unroll
    for (int j = 0; j < 4; ++j) x[j] *= factor;
  }
};

/// For the kernels that have a thread block for each value head of each segment.
WEIR_DEVICE DeltaHead head_of_block(const DeltaArgs& args) {
  const int heads = args.op.shape.value_heads;
  return {args, load_settled(args.segments + block_index() / heads), block_index() % heads};
}

}  // namespace weir::cuda::kernels
