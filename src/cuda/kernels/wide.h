// The product of prefill on GPUs without `wgmma`. Each warp has a panel of its own, whose weights
// go straight to its registers, a slice ahead. Activations come through shared memory, a block
// ahead.
#pragma once

#include "cuda/kernels/products.h"

namespace weir::cuda::kernels {

class Wide {
 public:
  using Q4 = RotatedFormat<4>;
  using Q8 = RotatedFormat<8>;
  static constexpr Arithmetic last = Arithmetic::bf16;

  WEIR_DEVICE explicit Wide(const ProductArgs& args) : args_(args), task_(args, block_index()) {}

  WEIR_DEVICE void compute() {
    if (task_.has_panel(0)) run_format(*this, task_);
  }

  template <class Format>
  WEIR_DEVICE void run(const Format& format) const {
    constexpr Arithmetic kind = Format::arithmetic;
    constexpr int threads = 4;  // For each token.
    static_assert(threads * wide_tokens == product_warps * warp_size);
    const auto staged = [](int block, int row) {
      return shared_bytes(((block & 1) * wide_tokens + row) * wide_stride(kind));
    };
    const int token = thread_index() >> 2;
    const int at = (thread_index() & 3) * 16;
    const unsigned offset = task_.input_offset(args_.schedule, token) + at;
    const auto stage = [&](int block) {
      const std::byte* from = task_.inputs(args_.schedule) + (offset + block * input_stride(kind));
      std::byte* to = staged(block, token) + at;
#pragma unroll
      for (int i = 0; i < input_bytes(kind); i += threads * 16) copy_async(to + i, from + i);
      if (at == 0) copy_async(to + input_bytes(kind), from + input_bytes(kind));
    };

    const int blocks = task_.blocks();
    // A warp past the matrix's end repeats the first panel, and writes nothing.
    const int panel_index = panel_of(task_);
    const PanelTiles tiles(format,
                           task_.panel_data(task_.has_panel(panel_index) ? panel_index : 0));
    typename Format::Slice next[panel_tiles];
    const auto fetch = [&](int slice) {
      const unsigned index = lesser(slice, blocks * block_slices - 1);
#pragma unroll
      for (int tile = 0; tile < panel_tiles; ++tile) {
        next[tile] = format.fetch(tiles.at(index / block_slices, tile), index % block_slices);
      }
    };
    fetch(0);
    stage(0);

    PanelTotals<Format, runs> panel;
#pragma unroll 1
    for (int block = 0; block < blocks; ++block) {
      await_copies();
      sync_block();
      if (block + 1 < blocks) stage(block + 1);
      if (is_quantised(kind) && block + 2 < blocks) {
        prefetch(tiles.at(block + 2, 0).bytes, tiles.block_step);
      }
      const auto inputs = [&](int n) -> const std::byte* {
        return staged(block, 8 * n + lane_g());
      };
      panel.add(format, {tiles.at(block, 0), tiles.at(block, 1)}, inputs, [&](auto& sums) {
#pragma unroll 1
        for (int slice = 0; slice < block_slices; ++slice) {
          const typename Format::Factor factors[] = {format.unpack(next[0]),
                                                     format.unpack(next[1])};
          fetch(block * block_slices + slice + 1);
          format.accumulate(sums, factors, slice, inputs);
        }
      });
    }
    panel.finish();
    write<Format>(panel.totals);
  }

 private:
  static constexpr int runs = wide_tokens / 8;

  static WEIR_DEVICE int panel_of(const ProductTask& task) {
    return task.band * product_warps + uniform(warp_index());
  }

  /// Of eight tokens at a time, all is read before any is written, so the loads overlap.
  template <class Format>
  WEIR_DEVICE void write(const float (&totals)[panel_tiles][runs][4]) const {
    const ProductTask task(args_, block_index());  // Again, as the loop has no registers to spare.
    const int first_row = panel_of(task) * panel_rows;
    if (first_row >= task.rows()) return;
    const auto row = [&](int e) {
      return first_row + e / 4 * tile_rows + 2 * lane_g() + e % 4 / 2;
    };
    float scales[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) scales[i] = task.row_scale<Format>(row(2 * i)) / Format::gain;
#pragma unroll
    for (int n = 0; n < runs; ++n) {
      const auto token = [&](int e) { return 8 * n + 2 * lane_t() + e % 2; };
      const auto wanted = [&](int e) { return row(e) < task.rows() && token(e) < task.tokens; };
      const auto place = [&](int e) {
        return row_of(task.target->out, task.first_token + token(e)) + row(e);
      };
      float kept[8];
#pragma unroll
      for (int e = 0; e < 8; ++e) kept[e] = task.target->add && wanted(e) ? load(place(e)) : 0;
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        if (wanted(e)) store(place(e), fmaf(totals[e / 4][n][e % 4], scales[e / 2], kept[e]));
      }
    }
  }

  const ProductArgs& args_;
  const ProductTask task_;
};

WEIR_DEVICE void wide(const ProductArgs& args) {
  await_inputs();
  Wide(args).compute();
}

}  // namespace weir::cuda::kernels
