// The product of prefill on sm_90. One thread block stays on each multiprocessor, and takes task
// after task. Two warps keep rings of weights and of lines full. Eight others have a tile each:
// they unpack it in registers while the tensor cores multiply the slices before it.
#pragma once

#include "cuda/kernels/products.h"
#include "cuda/kernels/ring.h"

namespace weir::cuda::kernels {

template <int Tokens>
class Warpgroups {
 public:
  using Q4 = FoldedFormat;
  using Q8 = WidenedFormat;
  static constexpr Arithmetic last = Arithmetic::f16;

  WEIR_DEVICE explicit Warpgroups(const ProductArgs& args)
      : args_(args),
        shared_(shared_memory<Shared>()),
        warp_(uniform(warp_index())),
        inputs_(shared_.inputs, Shared::slots),
        weights_(shared_.weights, args.schedule.ring_bytes / args.schedule.slot_bytes) {}

  WEIR_DEVICE void compute() {
    inputs_.start(multiplying_warps);
    weights_.start(multiplying_warps);
    sync_block();
    await_inputs();
    if (warp_ >= multiplying_warps) {
      give_up_registers<40>();
      if (warp_ == multiplying_warps) for_tasks([&](const auto& task) { send_weights(task); });
      if (warp_ == multiplying_warps + 1) for_tasks([&](const auto& task) { send_lines(task); });
    } else {
      take_registers<232>();
      multiply_tasks();
    }
  }

  /// The sums of one task. No product is under way where the loop turns, or the compiler would have
  /// each wait for the one before it.
  template <class Format>
  WEIR_DEVICE void run(const Format& format) {
    constexpr bool integers = Format::arithmetic == Arithmetic::int8;
    constexpr int line_slices = integers ? 2 : 1;
    int held = weights_.take();
    Words<4> next[4];
    const auto unpack = [&](int first) {
      const Tile<true> tile{weight_slot(held) + warp_ * format.tile_bytes};
#pragma unroll
      for (int i = 0; i < line_slices; ++i) {
        const auto factor = format.unpack(format.fetch(tile, first + i));
#pragma unroll
        for (int j = 0; j < 4 / line_slices; ++j) next[2 * i + j] = factor.steps[j];
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) settle(next[i / 4][i % 4]);
    };

    unpack(0);
#pragma unroll
    for (int e = 0; e < Tokens / 2; ++e) sums_[e / 4][e % 4] = 0;
    int line = inputs_.take();
    int left = blocks_;
#pragma unroll 1
    do {
      --left;
#pragma unroll
      for (int slice = line_slices; slice <= block_slices; slice += line_slices) {
        const int in_use = line;
        start_product<integers>(sums_, next, shared_.lines[in_use]);
        const bool goes_on = slice < block_slices || left > 0;
        if (slice == block_slices) {
          weights_.release(held);
          if (goes_on) held = weights_.take();
        }
        unpack(slice % block_slices);  // After the last line, nothing reads what this gives.
        if (goes_on) line = inputs_.take();
        await_product(sums_);
        inputs_.release(in_use);
      }
    } while (left > 0);
  }

 private:
  using Shared = WarpgroupShared<Tokens>;

  /// A line's order depends on its row modulo 8, so a task starts with this many that are not its
  /// own.
  static WEIR_DEVICE int lead_of(const ProductTask& task) { return task.first_token % 8; }

  WEIR_DEVICE std::byte* weight_slot(int slot) const {
    return shared_bytes(sizeof(Shared) + slot * args_.schedule.slot_bytes);
  }

  WEIR_DEVICE int task_count() const { return args_.schedule.bands * args_.schedule.run_count; }

  static WEIR_DEVICE bool has_work(const ProductTask& task) {
    return task.has_panel(task.band * warpgroup_panels);
  }

  template <class Take>
  WEIR_DEVICE void for_tasks(const Take& take) {
    for (int number = block_index(); number < task_count(); number += block_count()) {
      const ProductTask task(args_, number);
      if (task.tokens == 0) return;
      if (has_work(task)) take(task);
    }
  }

  WEIR_DEVICE void send_weights(const ProductTask& task) {
    const int first = task.band * warpgroup_panels;
    const int panels = lesser(warpgroup_panels, divide_up(task.rows(), panel_rows) - first);
    const int bytes = task.weights.block_bytes();
    const int panel_bytes = static_cast<int>(task.weights.panel_bytes());
    const std::byte* from = task.panel_data(first);
#pragma unroll 1
    for (int left = task.blocks(); left > 0; --left, from += bytes) {
      weights_.give([&](int slot, Barrier& barrier) {
        if (lane_index() > 0) return;
        arrive_before_bytes(barrier, panels * bytes);
#pragma unroll 1
        for (int i = 0; i < panels; ++i) {
          copy_bulk(weight_slot(slot) + i * bytes, from + i * panel_bytes, bytes, barrier);
        }
      });
    }
  }

  WEIR_DEVICE void send_lines(const ProductTask& task) {
    const int bytes = (lead_of(task) + task.tokens) * line_bytes;
    const std::size_t step = std::size_t{line_bytes} * task.target->out.count;
    const std::byte* from =
        task.target->inputs + std::size_t{line_bytes} * (task.first_token - lead_of(task));
#pragma unroll 1
    for (int left = task.blocks() * block_lines(task.weights.reader); left > 0;
         --left, from += step) {
      inputs_.give([&](int slot, Barrier& barrier) {
        if (lane_index() > 0) return;
        arrive_before_bytes(barrier, bytes);
        copy_bulk(shared_.lines[slot], from, bytes, barrier);
      });
    }
  }

  /// Where a lane's results go, and the scales that they need. These are read before the sums.
  class Output {
   public:
    WEIR_DEVICE explicit Output(const ProductTask& task)
        : target_(*task.target),
          first_(2 * lane_t() - lead_of(task)),
          integers_(reads_int8_lines(task.weights.reader)) {
      const int row = (task.band * multiplying_warps + warp_index()) * tile_rows + 2 * lane_g();
      const bool exists = row < task.rows();
      widened_ = task.weights.reader.arithmetic == Arithmetic::int8 && !integers_;
      count_ = exists ? task.tokens : 0;
      place_ = std::ptrdiff_t{task.first_token + first_} * target_.out.width + row;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        row_scales_[i] = exists ? task.row_scale<Q4>(row + i) : 0;
      }
#pragma unroll
      for (int i = 0; i < Tokens / warp_size; ++i) {
        const int token = lesser(i * warp_size + lane_index() - lead_of(task), task.tokens - 1);
        token_scales_[i] = load(target_.input_scales + task.first_token + token);
      }
    }

    WEIR_DEVICE void write(Word (&sums)[Tokens / 8][4]) const {
      if (integers_) {
#pragma unroll
        for (int e = 0; e < Tokens / 2; ++e) {
          Word& sum = sums[e / 4][e % 4];
          sum = bits_of(static_cast<float>(static_cast<int>(sum)));
        }
      }
      float* const out = target_.out.data;
      if (target_.halved) {
        for_pairs(sums, as<Half>(out), [](Half* to, const Floats<2>& pair) {
          store(as<Word>(to), pack_bf16(pair[0], pair[1]));
        });
      } else if (target_.add) {
        for_pairs(sums, out,
                  [](float* to, const Floats<2>& pair) { add_to(as<Floats<2>>(to), pair); });
      } else {
        for_pairs(sums, out,
                  [](float* to, const Floats<2>& pair) { store(as<Floats<2>>(to), pair); });
      }
    }

   private:
    /// Gives `put` the lane's two rows of each of its tokens.
    template <class T, class Put>
    WEIR_DEVICE void for_pairs(const Word (&sums)[Tokens / 8][4], T* out, const Put& put) const {
      const int width = target_.out.width;
      out += place_;
      const float unit = widened_ ? 1 / Q8::gain : 1;
      const float rows[] = {row_scales_[0] * unit, row_scales_[1] * unit};
#pragma unroll
      for (int e = 0; e < Tokens / 4; ++e) {
        const int later = e / 2 * 8 + e % 2;
        const float scale = shuffle(token_scales_[e / 8], later % warp_size + 2 * lane_t());
        const Word* own = sums[e / 2] + e % 2;
        const Floats<2> pair = {
            {from_bits(own[0]) * rows[0] * scale, from_bits(own[2]) * rows[1] * scale}};
        if (static_cast<unsigned>(first_ + later) < count_)
          put(out + std::ptrdiff_t{later} * width, pair);
      }
    }

    const Target& target_;
    int first_;  ///< The lane's first token, among the task's.
    unsigned count_;
    std::ptrdiff_t place_;
    bool integers_;
    bool widened_;
    float row_scales_[2];
    float token_scales_[Tokens / warp_size];
  };

  WEIR_DEVICE void multiply_tasks() {
#pragma unroll 1
    for (int number = block_index(); number < task_count(); number += block_count()) {
      const ProductTask task(args_, number);
      if (task.tokens == 0) return;
      if (!has_work(task)) continue;
      const Output output(task);
      blocks_ = task.blocks();
      run_format(*this, task);
      output.write(sums_);
    }
  }

  const ProductArgs& args_;
  Shared& shared_;
  const int warp_;
  Ring inputs_;
  Ring weights_;
  int blocks_ = 0;
  Word sums_[Tokens / 8][4];
};

template <int Tokens>
WEIR_DEVICE void warpgroup(const ProductArgs& args) {
  Warpgroups<Tokens>(args).compute();
}

}  // namespace weir::cuda::kernels
