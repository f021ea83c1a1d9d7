// The product of decode. A team of warps shares a panel, and each takes every so many blocks.
//
// A warp's blocks come through a ring of its own in shared memory, so no warp waits for another
// until their totals are added, in order. The rings are filled while earlier kernels still run.
// Together they hold several microseconds of the memory's bandwidth, which bridges the small
// kernels between two products.
#pragma once

#include "cuda/kernels/encode.h"
#include "cuda/kernels/products.h"

namespace weir::cuda::kernels {

template <int Tokens, bool Fused = false>
class Narrow {
 public:
  using Q4 = RotatedFormat<4>;
  using Q8 = RotatedFormat<8>;
  static constexpr Arithmetic last = Arithmetic::split;

  WEIR_DEVICE explicit Narrow(const ProductArgs& args, int row_start = 0, int ring_start = 0)
      : schedule_(args.schedule),
        row_start_(row_start),
        ring_start_(ring_start),
        task_(args, block_index(), true),
        warp_(uniform(warp_index())),
        team_(schedule_.panel_warps),
        member_(warp_ & (team_ - 1)),
        panel_((task_.band * product_warps + warp_) >> lowest_bit(team_)) {}

  WEIR_DEVICE void compute() {
    if (task_.has_panel(panel_)) {
      run_format(*this, task_);
    } else {
      await_earlier();
    }
    finish();
  }

  /// The rings fill while the input is made.
  WEIR_DEVICE void encode(const FusedArgs& args) const {
    const Weights& weights = task_.weights;
    if (task_.has_panel(panel_)) {
      start(PanelTiles(AnyQuantised{weights.tile_bytes}, task_.panel_data(panel_)),
            is_quantised(weights.reader.arithmetic));
    }
    if (!task_.has_panel((task_.band * product_warps) >> lowest_bit(team_))) return;
    encode_row(args.from, args.forms[task_.target - args.product.targets], task_.first_token,
               shared_bytes(row_start_));
  }

  template <class Format>
  WEIR_DEVICE void run(const Format& format) {
    constexpr bool staged = is_quantised(Format::arithmetic);
    const PanelTiles tiles(format, task_.panel_data(panel_));
    const int blocks = task_.blocks();
    const bool two_slots = has_two_slots();
    const int lead = two_slots ? 2 * team_ : team_;
    if constexpr (!Fused) start(tiles, staged);
    row_scale_ = task_.row_scale<Format>(panel_ * panel_rows + lane_index());
    await_earlier();

    constexpr int stride = input_stride(Format::arithmetic);
    const std::byte* column =
        (Fused ? shared_bytes(row_start_) : task_.inputs(schedule_)) + member_ * stride;
    unsigned offsets[runs];
#pragma unroll
    for (int n = 0; n < runs; ++n)
      offsets[n] = Fused ? 0 : task_.input_offset(schedule_, 8 * n + lane_g());
    const auto inputs = [&](int n) { return column + offsets[n]; };
    PanelTotals<Format, runs> panel;
    int slot = 0;
#pragma unroll 1
    for (int block = member_; block < blocks; block += team_) {
      if constexpr (staged) {
        two_slots ? await_groups_but<1>() : await_groups_but<0>();
        sync_warp();
        const std::byte* held = ring(warp_) + slot;
        multiply<Tile<true>>(panel, format, {{held}, {held + format.tile_bytes}}, inputs);
        sync_warp();
        fill(slot, tiles, block + lead);
        if (two_slots) slot = schedule_.slot_bytes - slot;
      } else {
        multiply<Tile<false>>(panel, format, {tiles.at(block, 0), tiles.at(block, 1)}, inputs);
      }
      column += team_ * stride;
    }
    panel.finish();

    await_copies();
    auto* results = as<NarrowResults>(ring(warp_));
#pragma unroll
    for (int e = 0; e < 2 * panel_tiles * runs; ++e) {
      const float(&total)[4] = panel.totals[e % 4 / 2][e / 4];
      float* to = &results[e / 4 * 8 + 2 * lane_t() + e % 2][e % 4 / 2 * tile_rows + 2 * lane_g()];
      *as<Floats<2>>(to) = {{total[e % 2] / Format::gain, total[e % 2 + 2] / Format::gain}};
    }
  }

 private:
  static constexpr int runs = Tokens / 8;

  struct AnyQuantised {
    static constexpr Arithmetic arithmetic = Arithmetic::int8;
    int tile_bytes;
  };

  WEIR_DEVICE std::byte* ring(int warp) const {
    return shared_bytes(ring_start_ + warp * schedule_.ring_bytes);
  }
  WEIR_DEVICE bool has_two_slots() const {
    return schedule_.ring_bytes >= 2 * schedule_.slot_bytes;
  }

  /// Sets the first weights on their way.
  WEIR_DEVICE void start(const PanelTiles& tiles, bool staged) const {
    if (staged) {
      fill(0, tiles, member_);
      if (has_two_slots()) fill(schedule_.slot_bytes, tiles, member_ + team_);
    } else if (task_.weights.rows <= steering_rows) {
      const int share = task_.weights.row_scales() / team_;
      prefetch(tiles.first + member_ * share, share);
    }
  }

  /// A block past the end makes an empty group, which keeps the count.
  WEIR_DEVICE void fill(int slot, const PanelTiles& tiles, int block) const {
    if (block < task_.blocks()) {
      constexpr int pass = 16 * warp_size;
      std::byte* to = ring(warp_) + slot + 16 * lane_index();
      const std::byte* from = tiles.at(block, 0).bytes + 16 * lane_index();
      const int bytes = tiles.block_step;
#pragma unroll
      for (int at = 0; at < largest_block_bytes; at += pass) {
        if (at >= bytes) break;
        if (at + pass <= bytes || at + 16 * lane_index() < bytes)
          copy_weights_async(to + at, from + at);
      }
    }
    group_copies();
  }

  template <class Memory, class Format, class Inputs>
  static WEIR_DEVICE void multiply(PanelTotals<Format, runs>& panel, const Format& format,
                                   const Memory (&tiles)[panel_tiles], const Inputs& inputs) {
    panel.add(format, tiles, inputs, [&](auto& sums) {
    // As many slices' loads overlap as there are registers for.
#pragma unroll(!is_quantised(Format::arithmetic) ? 1 : runs == 1 ? block_slices : 2)
      for (int slice = 0; slice < block_slices; ++slice) {
        const typename Format::Factor factors[] = {format.unpack(format.fetch(tiles[0], slice)),
                                                   format.unpack(format.fetch(tiles[1], slice))};
        format.accumulate(sums, factors, slice, inputs);
      }
    });
  }

  /// Each member adds up every so many tokens, with a lane for each row.
  WEIR_DEVICE void finish() const {
    const Target& target = *task_.target;
    const int row = panel_ * panel_rows + lane_index();
    const int tokens = row < task_.rows() ? task_.tokens : 0;
    const auto place = [&](int token) {
      return row_of(target.out, task_.first_token + token) + row;
    };
    const auto before = [&](int token) {
      return target.add && token < tokens ? load(place(token)) : 0;
    };
    float next = before(member_);
    sync_block();
#pragma unroll 1
    for (int token = member_; token < tokens; token += team_) {
      const float kept = next;
      next = before(token + team_);
      float sum = 0;
#pragma unroll
      for (int other = 0; other < product_warps; ++other) {
        if (other >= team_) break;
        sum += as<NarrowResults>(ring(warp_ - member_ + other))[token][lane_index()];
      }
      store(place(token), fmaf(sum, row_scale_, kept));
    }
  }

  const Schedule& schedule_;
  const int row_start_;
  const int ring_start_;
  const ProductTask task_;
  const int warp_;
  const int team_;
  const int member_;
  const int panel_;
  float row_scale_ = 0;
};

template <int Tokens>
WEIR_DEVICE void narrow(const ProductArgs& args) {
  await_routing(args.schedule);
  Narrow<Tokens>(args).compute();
}

WEIR_DEVICE void narrow_fused(const FusedArgs& args) {
  await_routing(args.product.schedule);
  Narrow<narrow_tokens[0], true> product(args.product, args.row_start, args.ring_start);
  product.encode(args);
  product.compute();
}

}  // namespace weir::cuda::kernels
