// The Gated DeltaNet mixer. Decode takes the recurrent form, in one kernel from the convolution to
// the gated norm. A prompt takes the chunked form, on the tensor cores: one kernel prepares all its
// chunks side by side, and another carries the state through them. The state is f32 in both.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/mixer_args.h"

namespace weir::cuda::kernels {

/// A head's vector, across a warp: element i is in lane i % 32.
using HeadVector = Floats<delta_size / warp_size>;

/// One value head of one segment.
struct DeltaHead {
  WEIR_DEVICE DeltaHead(const DeltaArgs& args, const ops::Segment& of, int index)
      : op(args.op), segment(of), head(index) {}

  WEIR_DEVICE DeltaState* slot(int index) const {
    return index == ops::no_slot ? nullptr : as<DeltaState>(share_of(op.states, index)) + head;
  }

  WEIR_DEVICE int size(int part) const {
    return part == 2 ? op.shape.value_size : op.shape.key_size;
  }

  WEIR_DEVICE int channel(int part) const {
    const ops::DeltaShape& shape = op.shape;
    if (part == 2) return 2 * shape.key_heads * shape.key_size + head * shape.value_size;
    const int key_head =
        shape.tiled_heads ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
    return (part * shape.key_heads + key_head) * shape.key_size;
  }

  static WEIR_DEVICE HeadVector read(const float* from, int count) {
    HeadVector x;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = j * warp_size + lane_index();
      x[j] = i < count ? load(from + i) : 0;
    }
    return x;
  }

  /// The convolution's input at a token of the segment, or at one of the three before it.
  WEIR_DEVICE HeadVector input(int part, int token) const {
    if (token >= segment.rows || (token < 0 && segment.state_from == ops::no_slot)) return {};
    return read(token < 0 ? slot(segment.state_from)->window[part][window_rows + token]
                          : row_of(op.qkv, segment.first_row + token) + channel(part),
                size(part));
  }

  /// By one warp: gives `take(t, vector)` the queries, keys or values of N tokens from `first` on.
  template <int N, class Take>
  WEIR_DEVICE void convolve(int part, int first, const Take& take) const {
    HeadVector taps[ops::conv_taps];
    HeadVector rows[window_rows + N];
#pragma unroll
    for (int tap = 0; tap < ops::conv_taps; ++tap) {
      taps[tap] = read(op.conv + tap * op.qkv.width + channel(part), size(part));
    }
#pragma unroll
    for (int t = 0; t < window_rows + N; ++t) rows[t] = input(part, first + t - window_rows);
    const float length = part == 0 ? 1 / sqrtf(op.shape.key_size) : 1;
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
      if (part < 2) scale(x, length * fast_inverse(sqrtf(squares(x) + 1e-6F)));
      take(t, x);
    }
  }

  /// The logarithm of the decay, and β. A token past the end changes nothing.
  WEIR_DEVICE Floats<2> gates(int token) const {
    if (token >= segment.rows) return {};
    const float a = load(row_of(op.a, segment.first_row + token) + head) + load(op.dt_bias + head);
    const float b = load(row_of(op.b, segment.first_row + token) + head);
    return {{load(op.decay + head) * (a > 20 ? a : log1pf(fast_exp(a))), sigmoid(b)}};
  }

  WEIR_DEVICE bool has_output(int token) const { return op.out.data && token < segment.rows; }

  WEIR_DEVICE HeadVector output_gate(int token) const {
    if (!has_output(token)) return {};
    return read(row_of(op.z, segment.first_row + token) + head * size(2), size(2));
  }

  /// By one warp: the gated norm of Sᵀq, which is in shared memory.
  WEIR_DEVICE void write_output(int token, const float* values, const HeadVector& gate) const {
    if (!has_output(token)) return;
    HeadVector x = read(values, delta_size);
    const HeadVector weights = read(op.norm.weights, size(2));
    scale(x, 1 / sqrtf(squares(x) / size(2) + op.norm.epsilon));
    float* out = row_of(op.out, segment.first_row + token) + head * size(2);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = j * warp_size + lane_index();
      if (i < size(2)) store(out + i, x[j] * weights[j] * silu(gate[j]));
    }
  }

  /// Once nothing else will read the old window, which this may overwrite.
  WEIR_DEVICE void save_window() const {
    const int part = warp_index();
    if (part >= delta_parts) return;
    HeadVector rows[window_rows];
#pragma unroll
    for (int r = 0; r < window_rows; ++r) rows[r] = input(part, segment.rows - window_rows + r);
#pragma unroll
    for (int i = 0; i < 4 * window_rows; ++i) {
      float* row = slot(segment.state_to)->window[part][i / 4];
      store(row + i % 4 * warp_size + lane_index(), rows[i / 4][i % 4]);
    }
  }

  const ops::GatedDelta& op;
  const ops::Segment segment;
  const int head;

 private:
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
  return {args, load(args.segments + block_index() / heads), block_index() % heads};
}

/// Four lanes hold one value's column of the state, and lane t has the keys 16j + 4t + i.
using StateColumn = Floats<4>[delta_size / 16];

WEIR_DEVICE float dot(const StateColumn& state, const float* vector) {
  Floats<4> sums{};
#pragma unroll
  for (int j = 0; j < delta_size / 16; ++j) {
    const Floats<4> x = as<Floats<4>>(vector)[4 * j + lane_t()];
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(state[j][i], x[i], sums[i]);
  }
  return fold_lanes<Fold::sum, 4>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

WEIR_DEVICE void delta_recurrent(const DeltaArgs& args) {
  await_inputs();
  const DeltaHead head = head_of_block(args);
  if (chunks_of(head.segment, args.chunked) > 0) return;
  RecurrentShared& shared = shared_memory<RecurrentShared>();
  const int value = thread_index() / 4;

  StateColumn state = {};
  if (const DeltaState* from = head.slot(head.segment.state_from)) {
#pragma unroll
    for (int j = 0; j < delta_size / 16; ++j) {
      state[j] = load(as<Floats<4>>(from->state[value]) + 4 * j + lane_t());
    }
  }

  for (int first = 0; first < head.segment.rows; first += recurrent_warps) {
    const int tokens = lesser(recurrent_warps, head.segment.rows - first);
    const HeadVector gate = head.output_gate(first + warp_index());
    if (warp_index() == recurrent_warps - 1 && lane_index() < tokens) {
      const Floats<2> gates = head.gates(first + lane_index());
      shared.decay[lane_index()] = fast_exp(gates[0]);
      shared.beta[lane_index()] = gates[1];
    }
    for (int task = warp_index(); task < delta_parts * tokens; task += recurrent_warps) {
      float* out = shared.parts[task % delta_parts][task / delta_parts];
      head.convolve<1>(task % delta_parts, first + task / delta_parts,
                       [&](int, const HeadVector& x) {
#pragma unroll
                         for (int j = 0; j < 4; ++j) out[j * warp_size + lane_index()] = x[j];
                       });
    }
    sync_block();

    for (int t = 0; t < tokens; ++t) {
      const float* key = shared.parts[1][t];
      const float decay = shared.decay[t];
      const float update = shared.beta[t] * (shared.parts[2][t][value] - decay * dot(state, key));
#pragma unroll
      for (int j = 0; j < delta_size / 16; ++j) {
        const Floats<4> k = as<Floats<4>>(key)[4 * j + lane_t()];
#pragma unroll
        for (int i = 0; i < 4; ++i) state[j][i] = fmaf(k[i], update, decay * state[j][i]);
      }
      const float out = dot(state, shared.parts[0][t]);
      if (lane_t() == 0) shared.out[t][value] = out;
    }
    sync_block();
    head.write_output(first + warp_index(), shared.out[warp_index()], gate);
  }

  if (DeltaState* to = head.slot(head.segment.state_to)) {
#pragma unroll
    for (int j = 0; j < delta_size / 16; ++j) {
      store(as<Floats<4>>(to->state[value]) + 4 * j + lane_t(), state[j]);
    }
    head.save_window();
  }
}

/// By four warps: each has 16 rows of the queries' or the keys' products with the keys.
WEIR_DEVICE void relate_tokens(ChunkShared& shared) {
  Chunk& chunk = shared.chunk;
  const int part = warp_index() / 2;
  const int first = warp_index() % 2 * 16;
  float dots[4][4] = {};
#pragma unroll
  for (int column = 0; column < delta_size; column += 16) {
    const Words<4> left = load_left(chunk.parts[part] + first, column);
    multiply_transposed(dots, left, chunk.parts[1], column);
    multiply_transposed(dots + 2, left, chunk.parts[1] + 16, column);
  }
#pragma unroll
  for (int e = 0; e < 16; ++e) {
    const int i = first + lane_g() + e % 4 / 2 * 8;
    const int j = e / 4 * 8 + 2 * lane_t() + e % 2;
    const float decay = j <= i ? fast_exp(shared.log_kept[i] - shared.log_kept[j]) : 0;
    if (part == 0) {
      chunk.mix[i][j] = to_f16(decay * dots[e / 4][e % 4]);
    } else {
      shared.below[i][j] = shared.beta[i] * decay * dots[e / 4][e % 4];
    }
  }
}

/// By one warp: forward substitution, with a column in each lane.
WEIR_DEVICE void solve_chunk(ChunkShared& shared) {
  float column[chunk_tokens];
#pragma unroll
  for (int i = 0; i < chunk_tokens; ++i) {
    column[i] = i == lane_index() ? shared.beta[i] : 0;
#pragma unroll
    for (int j = 0; j < i; ++j) column[i] = fmaf(-shared.below[i][j], column[j], column[i]);
    shared.chunk.solve[i][lane_index()] = to_f16(column[i]);
  }
}

WEIR_DEVICE void delta_chunks(const DeltaArgs& args) {
  await_inputs();
  const int heads = args.op.shape.value_heads;
  const ops::Segment* segment = args.segments;
  int index = block_index() / heads;
  for (int count; index >= (count = chunks_of(load(segment), true)); ++segment) index -= count;
  const DeltaHead head(args, load(segment), block_index() % heads);
  ChunkShared& shared = shared_memory<ChunkShared>();
  Chunk& chunk = shared.chunk;

  constexpr int run = 4;
  constexpr int teams = chunk_warps / delta_parts;
  const int part = warp_index() % delta_parts;
#pragma unroll 1
  for (int first = warp_index() / delta_parts * run; first < chunk_tokens; first += teams * run) {
    head.convolve<run>(part, index * chunk_tokens + first, [&](int t, const HeadVector& x) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        chunk.parts[part][first + t][j * warp_size + lane_index()] = to_f16(x[j]);
      }
    });
  }
  if (warp_index() == chunk_warps - 1) {
    const int t = lane_index();
    const Floats<2> gates = head.gates(index * chunk_tokens + t);
    // Whatever is below this leaves nothing, and would only blur the differences of the sums.
    const float log_kept = running_sum(greater(gates[0], -40.F));
    shared.log_kept[t] = log_kept;
    shared.beta[t] = gates[1];
    chunk.kept[t] = fast_exp(log_kept);
    chunk.remaining[t] = fast_exp(shuffle(log_kept, warp_size - 1) - log_kept);
  }
  sync_block();
  if (warp_index() < 4) relate_tokens(shared);
  sync_block();
  if (warp_index() == 0) solve_chunk(shared);
  sync_block();
  constexpr int pieces = sizeof(Chunk) / 16;
  for (int i = thread_index(); i < pieces; i += chunk_warps * warp_size) {
    store(as<Words<4>>(args.chunks + block_index()) + i, as<Words<4>>(&chunk)[i]);
  }
}

/// A warp's 16 rows of Sᵀ stay in the tensor cores' accumulators, and owe nothing to the other
/// rows. Everything is transposed to match, as [value][token]:
///
///   Uᵀ = (Vᵀ - SᵀKᵀ ⊙ kept) solveᵀ
///   Oᵀ = SᵀQᵀ ⊙ kept + Uᵀ mixᵀ
///   Sᵀ ← Sᵀ · kept at the end + (Uᵀ ⊙ remaining) K
WEIR_DEVICE void scan_chunk(float (&state)[delta_size / 8][4], const Chunk& chunk,
                            float (&results)[chunk_tokens][delta_size + 4]) {
  const auto token = [](int e) { return e / 4 * 8 + 2 * lane_t() + e % 2; };
  const auto value = [](int e) { return 16 * warp_index() + lane_g() + e % 4 / 2 * 8; };
  const auto add_lower = [](float(&c)[4][4], const float(&a)[4][4], const auto& lower) {
    multiply_transposed(c, as_left(a[0], a[1]), lower, 0);
    multiply_transposed(c + 2, as_left(a[0], a[1]), lower + 16, 0);
    multiply_transposed(c + 2, as_left(a[2], a[3]), lower + 16, 16);
  };

  float out[4][4] = {};
  float error[4][4] = {};
#pragma unroll
  for (int key = 0; key < delta_size; key += 16) {
    const Words<4> left = as_left(state[key / 8], state[key / 8 + 1]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      multiply_transposed(out + 2 * half, left, chunk.parts[0] + 16 * half, key);
      multiply_transposed(error + 2 * half, left, chunk.parts[1] + 16 * half, key);
    }
  }
#pragma unroll
  for (int e = 0; e < 16; ++e) {
    const float kept = chunk.kept[token(e)];
    out[e / 4][e % 4] *= kept;
    error[e / 4][e % 4] = from_f16(chunk.parts[2][token(e)][value(e)]) - kept * error[e / 4][e % 4];
  }

  float update[4][4] = {};
  add_lower(update, error, chunk.solve);
  add_lower(out, update, chunk.mix);
#pragma unroll
  for (int e = 0; e < 16; ++e) {
    results[token(e)][value(e)] = out[e / 4][e % 4];
    update[e / 4][e % 4] *= chunk.remaining[token(e)];
  }

  const float kept = chunk.kept[chunk_tokens - 1];
#pragma unroll
  for (int key = 0; key < delta_size; key += 16) {
#pragma unroll
    for (int e = 0; e < 8; ++e) state[key / 8 + e / 4][e % 4] *= kept;
    multiply(state + key / 8, as_left(update[0], update[1]), chunk.parts[1], key);
    multiply(state + key / 8, as_left(update[2], update[3]), chunk.parts[1] + 16, key);
  }
}

WEIR_DEVICE void delta_scan(const DeltaArgs& args) {
  await_inputs();
  const DeltaHead head = head_of_block(args);
  const int count = chunks_of(head.segment, true);
  if (count == 0) return;
  const int heads = args.op.shape.value_heads;
  const Chunk* chunks = args.chunks + head.head;
  for (int i = 0; i < block_index() / heads; ++i) {
    chunks += heads * chunks_of(load(args.segments + i), true);
  }
  ScanShared& shared = shared_memory<ScanShared>();
  const auto stage = [&](int index) {
    constexpr int pieces = sizeof(Chunk) / 16;
    for (int i = thread_index(); i < pieces; i += scan_warps * warp_size) {
      copy_async(as<Words<4>>(&shared.chunks[index % 2]) + i,
                 as<Words<4>>(chunks + index * heads) + i);
    }
  };
  const auto pair_in = [](DeltaState* slot, int e) {
    float* row = slot->state[16 * warp_index() + lane_g() + e % 2 * 8];
    return as<Floats<2>>(row + e / 2 * 8) + lane_t();
  };
  stage(0);

  float state[delta_size / 8][4] = {};
  if (DeltaState* from = head.slot(head.segment.state_from)) {
#pragma unroll
    for (int e = 0; e < delta_size / 4; ++e) {
      const Floats<2> pair = load(pair_in(from, e));
      state[e / 2][e % 2 * 2] = pair[0];
      state[e / 2][e % 2 * 2 + 1] = pair[1];
    }
  }

  constexpr int run = chunk_tokens / scan_warps;
  for (int index = 0; index < count; ++index) {
    await_copies();
    sync_block();
    if (index + 1 < count) stage(index + 1);
    const int first = index * chunk_tokens + run * warp_index();
    HeadVector gates[run];
#pragma unroll
    for (int t = 0; t < run; ++t) gates[t] = head.output_gate(first + t);
    scan_chunk(state, shared.chunks[index % 2], shared.out);
    sync_block();
#pragma unroll
    for (int t = 0; t < run; ++t) {
      head.write_output(first + t, shared.out[run * warp_index() + t], gates[t]);
    }
  }

  if (DeltaState* to = head.slot(head.segment.state_to)) {
#pragma unroll
    for (int e = 0; e < delta_size / 4; ++e) {
      store(pair_in(to, e), {{state[e / 2][e % 2 * 2], state[e / 2][e % 2 * 2 + 1]}});
    }
    head.save_window();
  }
}

}  // namespace weir::cuda::kernels
