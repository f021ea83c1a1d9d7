// The delta rule in decode: its recurrent form, in one kernel from the convolution to the gated
// norm.
#pragma once

#include "cuda/kernels/delta.h"

namespace weir::cuda::kernels {

/// Four lanes hold two values' columns of the state, and lane t has the keys 16j + 4t + i.
class StateColumns {
 public:
  WEIR_DEVICE explicit StateColumns(const DeltaState* from) {
#pragma unroll
    for (int e = 0; e < 2 * pieces; ++e) {
      state_[e / pieces][e % pieces] = from ? load(piece_in(from, e)) : Floats<4>{};
    }
  }

  WEIR_DEVICE void save(DeltaState* to) const {
#pragma unroll
    for (int e = 0; e < 2 * pieces; ++e) {
      store(const_cast<Floats<4>*>(piece_in(to, e)), state_[e / pieces][e % pieces]);
    }
  }

  /// Takes in one of the tokens that are prepared, and leaves its Sᵀq beside them.
  WEIR_DEVICE void advance(RecurrentShared& shared, int t) {
    const auto piece = [&](int part, int j) {
      return as<Floats<4>>(shared.parts[part][t])[4 * j + lane_t()];
    };
    const float decay = shared.decay[t];
    Floats<4> sums[2] = {};
#pragma unroll
    for (int j = 0; j < pieces; ++j) add_products(sums, j, piece(1, j));
    float updates[2];
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      updates[v] = shared.beta[t] * (shared.parts[2][t][value(v)] - decay * total(sums[v]));
      sums[v] = {};
    }
#pragma unroll
    for (int j = 0; j < pieces; ++j) {
      const Floats<4> key = piece(1, j);
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        float& cell = state_[e / 4][j][e % 4];
        cell = fmaf(key[e % 4], updates[e / 4], decay * cell);
      }
      add_products(sums, j, piece(0, j));
    }
    const Floats<2> out = {{total(sums[0]), total(sums[1])}};
    if (lane_t() == 0) *as<Floats<2>>(&shared.out[t][value(0)]) = out;
  }

 private:
  static constexpr int pieces = delta_size / 16;

  static WEIR_DEVICE int value(int v) { return thread_index() / 4 * 2 + v; }

  static WEIR_DEVICE const Floats<4>* piece_in(const DeltaState* slot, int e) {
    return as<Floats<4>>(slot->state[value(e / pieces)]) + e % pieces * 4 + lane_t();
  }

  static WEIR_DEVICE float total(const Floats<4>& sums) {
    return fold_lanes<Fold::sum, 4>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  WEIR_DEVICE void add_products(Floats<4> (&sums)[2], int j, const Floats<4>& x) const {
#pragma unroll
    for (int e = 0; e < 8; ++e) {
      sums[e / 4][e % 4] = fmaf(state_[e / 4][j][e % 4], x[e % 4], sums[e / 4][e % 4]);
    }
  }

  Floats<4> state_[2][pieces];
};

/// Two warps convolve each part, and the last works out the gates.
WEIR_DEVICE void delta_recurrent(const DeltaArgs& args) {
  let_next_start();
  const DeltaHead head = head_of_block(args);
  if (chunks_of(head.segment, args.chunked) > 0) return await_earlier();
  RecurrentShared& shared = shared_memory<RecurrentShared>();
  const DeltaState* from = head.slot(head.segment.state_from);
  if (from && warp_index() == 0) prefetch(from, sizeof *from);
  const DeltaHead::Part part = head.part(warp_index() % delta_parts);
  if (warp_index() < delta_parts) {
    DeltaHead::Taps taps;
    head.read_taps(taps, part);
#pragma unroll
    for (int tap = 0; tap < ops::conv_taps; ++tap)
      shared.taps[part.index][tap][lane_index()] = taps[tap];
  }
  const Floats<2> rates = head.rates();
  const HeadVector weights = head.norm_weights();
  sync_block();
  await_earlier();

  StateColumns state(from);
  for (int first = 0; first < head.segment.rows; first += recurrent_warps) {
    const int tokens = lesser(recurrent_warps, head.segment.rows - first);
    const HeadVector gate = head.output_gate(first + warp_index());
    if (warp_index() == recurrent_warps - 1 && lane_index() < tokens) {
      const Floats<2> gates = head.gates(rates, first + lane_index());
      shared.decay[lane_index()] = fast_exp(gates[0]);
      shared.beta[lane_index()] = gates[1];
    }
#pragma unroll 1
    for (int t = warp_index() / delta_parts; t < tokens && warp_index() < 2 * delta_parts; t += 2) {
      DeltaHead::Taps taps;
#pragma unroll
      for (int tap = 0; tap < ops::conv_taps; ++tap)
        taps[tap] = shared.taps[part.index][tap][lane_index()];
      head.convolve<1>(part, taps, first + t, [&](int, const HeadVector& x) {
        as<HeadVector>(shared.parts[part.index][t])[lane_index()] = x;
      });
    }
    sync_block();
#pragma unroll 1
    for (int t = 0; t < tokens; ++t) state.advance(shared, t);
    sync_block();
    head.write_output(first + warp_index(), shared.out[warp_index()], weights, gate);
  }

  if (const int last = recurrent_warps - delta_parts; warp_index() >= last) head.save_window(part);
  if (DeltaState* to = head.slot(head.segment.state_to)) state.save(to);
}

}  // namespace weir::cuda::kernels
