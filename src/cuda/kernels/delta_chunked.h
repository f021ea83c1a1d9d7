// The delta rule in prefill: its chunked form, on the tensor cores. One kernel prepares all chunks
// side by side, and another carries the state through them, in f32.
#pragma once

#include "cuda/kernels/delta.h"

namespace weir::cuda::kernels {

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

  constexpr int run = 8;
  constexpr int share = chunk_tokens / (chunk_warps / delta_parts);
  const DeltaHead::Part part = head.part(warp_index() % delta_parts);
  DeltaHead::Taps taps;
  head.read_taps(taps, part);
#pragma unroll 1
  for (int done = 0; done < share; done += run) {
    const int first = warp_index() / delta_parts * share + done;
    head.convolve<run>(part, taps, index * chunk_tokens + first, [&](int t, const HeadVector& x) {
      as<Words<2>>(chunk.parts[part.index][first + t])[lane_index()] = {
          {pack_f16(x[0], x[1]), pack_f16(x[2], x[3])}};
    });
  }
  if (warp_index() == chunk_warps - 1) {
    const int t = lane_index();
    const Floats<2> gates = head.gates(head.rates(), index * chunk_tokens + t);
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
  // The parts are written out while one warp solves.
  const auto write = [&](int first, int end, int threads) {
    for (int i = first + thread_index() % threads; i < end; i += threads) {
      store(as<Words<4>>(args.chunks + block_index()) + i, as<Words<4>>(&chunk)[i]);
    }
  };
  constexpr int early = sizeof chunk.parts / 16;
  if (warp_index() < chunk_warps - 1) return write(0, early, (chunk_warps - 1) * warp_size);
  solve_chunk(shared);
  sync_warp();
  write(early, sizeof chunk / 16, warp_size);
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

/// The warps that carry the state. They meet the others before each chunk, and after the last.
WEIR_DEVICE void carry_state(const DeltaHead& head, int count) {
  ScanShared& shared = shared_memory<ScanShared>();
  const auto pair_in = [](DeltaState* slot, int e) {
    float* row = slot->state[16 * warp_index() + lane_g() + e % 2 * 8];
    return as<Floats<2>>(row + e / 2 * 8) + lane_t();
  };
  float state[delta_size / 8][4] = {};
  if (DeltaState* from = head.slot(head.segment.state_from)) {
#pragma unroll
    for (int e = 0; e < delta_size / 4; ++e) {
      const Floats<2> pair = load(pair_in(from, e));
      state[e / 2][e % 2 * 2] = pair[0];
      state[e / 2][e % 2 * 2 + 1] = pair[1];
    }
  }
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    sync_block();
    scan_chunk(state, shared.chunks[index % 2], shared.out[index % 2]);
  }
  sync_block();
  if (DeltaState* to = head.slot(head.segment.state_to)) {
#pragma unroll
    for (int e = 0; e < delta_size / 4; ++e) {
      store(pair_in(to, e), {{state[e / 2][e % 2 * 2], state[e / 2][e % 2 * 2 + 1]}});
    }
  }
}

/// The other warps. While one chunk is scanned, they fetch the next, and norm the one before.
WEIR_DEVICE void serve_scan(const DeltaHead& head, const Chunk* chunks, int count) {
  ScanShared& shared = shared_memory<ScanShared>();
  constexpr int run = chunk_tokens / scan_helpers;
  const int helper = warp_index() - scan_carriers;
  const int heads = head.op.shape.value_heads;
  const HeadVector weights = head.norm_weights();
  HeadVector gates[run] = {};
#pragma unroll 1
  for (int index = -1; index <= count; ++index) {
    if (index + 1 < count) {
      constexpr int pieces = sizeof(Chunk) / 16;
#pragma unroll 4
      for (int i = helper * warp_size + lane_index(); i < pieces; i += scan_helpers * warp_size) {
        copy_async(as<Words<4>>(&shared.chunks[(index + 1) % 2]) + i,
                   as<Words<4>>(chunks + (index + 1) * heads) + i);
      }
    }
    if (helper == 0 && index + 3 < count) prefetch(chunks + (index + 3) * heads, sizeof(Chunk));
    const int first = index * chunk_tokens + run * helper;
    if (index > 0) {
#pragma unroll
      for (int t = 0; t < run; ++t) {
        head.write_output(first - chunk_tokens + t, shared.out[(index - 1) % 2][run * helper + t],
                          weights, gates[t]);
      }
    }
    if (index == count) break;
    if (index >= 0) {
#pragma unroll
      for (int t = 0; t < run; ++t) gates[t] = head.output_gate(first + t);
    }
    await_copies();
    sync_block();
  }
  if (helper < delta_parts) head.save_window(head.part(helper));
}

WEIR_DEVICE void delta_scan(const DeltaArgs& args) {
  await_inputs();
  const DeltaHead head = head_of_block(args);
  const int count = chunks_of(head.segment, true);
  if (count == 0) return;
  if (warp_index() < scan_carriers) return carry_state(head, count);
  const int heads = args.op.shape.value_heads;
  const Chunk* chunks = args.chunks + head.head;
  for (int i = 0; i < block_index() / heads; ++i) {
    chunks += heads * chunks_of(load(args.segments + i), true);
  }
  serve_scan(head, chunks, count);
}

}  // namespace weir::cuda::kernels
