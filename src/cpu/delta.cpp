// A key head and its value heads share nothing with the others, from the convolution to the gated
// norm. So the whole mixer is one parallel job, with a task for each key head of each segment.

#include "cpu/delta.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace weir::cpu {
namespace {

constexpr int window_rows = ops::conv_taps - 1;
constexpr int run_tokens = 32;  // Their queries, keys and values stay in the L2 cache.

/// A slot is [value head][slab][key_size][32], then the window [3][channels], oldest row first.
struct SlotLayout {
  explicit SlotLayout(const ops::DeltaShape& shape)
      : padded_values(round_up(shape.value_size, slab_columns)),
        head(padded_values * shape.key_size),
        window(head * shape.value_heads),
        size(window + window_rows * shape.channels()) {}

  int padded_values;
  std::size_t head;
  std::size_t window;
  std::size_t size;
};

class KeyHeadTask {
 public:
  KeyHeadTask(const Context& context, const ops::GatedDelta& op, const ops::Segment& segment,
              int key_head)
      : context_(context),
        kernels_(context.kernels),
        op_(op),
        shape_(op.shape),
        layout_(op.shape),
        segment_(segment),
        key_head_(key_head),
        group_(shape_.value_heads / shape_.key_heads),
        from_(slot(segment.state_from)),
        to_(slot(segment.state_to)) {}

  void run(Scratch& scratch) {
    const int widest = std::max(shape_.key_size, shape_.value_size);
    const auto [q, k, values, decay, beta, zeros, uncommitted] =
        scratch.take(run_tokens * shape_.key_size, run_tokens * shape_.key_size,
                     run_tokens * layout_.padded_values, run_tokens, run_tokens, widest,
                     to_ ? 0 : group_ * layout_.head);
    zeros_ = zeros;
    std::fill_n(zeros, widest, 0.F);

    for (int first = 0; first < segment_.rows; first += run_tokens) {
      const int tokens = std::min(run_tokens, segment_.rows - first);
      for (int t = 0; t < tokens; ++t) {
        unit_vector(first + t, key_channel(), 1, k + t * shape_.key_size);
        if (is_fold()) continue;
        unit_vector(first + t, query_channel(), 1 / std::sqrt(static_cast<float>(shape_.key_size)),
                    q + t * shape_.key_size);
      }
      for (int member = 0; member < group_; ++member) {
        const int head = value_head(member);
        float* state = to_ ? to_ + head * layout_.head : uncommitted + member * layout_.head;
        if (first == 0 && !from_) std::fill_n(state, layout_.head, 0.F);
        const float* before = first == 0 && from_ ? from_ + head * layout_.head : state;
        run_head(head, first,
                 {before, state, shape_.key_size, tokens, is_fold() ? k : q, k, decay, beta, values,
                  static_cast<std::size_t>(layout_.padded_values)},
                 decay, beta);
      }
    }

    if (!to_) return;
    save_window(query_channel(), shape_.key_size);
    save_window(key_channel(), shape_.key_size);
    for (int member = 0; member < group_; ++member) {
      save_window(value_channel(value_head(member)), shape_.value_size);
    }
  }

 private:
  /// Only the state is wanted, so any vector will do for the query.
  bool is_fold() const { return op_.out.data == nullptr; }

  float* slot(int index) const {
    return index == ops::no_slot ? nullptr : reinterpret_cast<float*>(op_.states[index]);
  }

  int value_head(int member) const {
    return shape_.tiled_heads ? member * shape_.key_heads + key_head_ : key_head_ * group_ + member;
  }

  int query_channel() const { return key_head_ * shape_.key_size; }
  int key_channel() const { return (shape_.key_heads + key_head_) * shape_.key_size; }
  int value_channel(int head) const {
    return 2 * shape_.key_heads * shape_.key_size + head * shape_.value_size;
  }

  /// The convolution's input at a token of the segment, or at one of the three before it.
  const float* input(int token, int channel) const {
    if (token >= 0) return op_.qkv[segment_.first_row + token] + channel;
    if (!from_) return zeros_;
    return from_ + layout_.window + (window_rows + token) * shape_.channels() + channel;
  }

  /// A head's parts of the tokens' rows lie too far apart for the processor to foresee.
  [[gnu::always_inline]] void look_ahead(const auto& rows, int token, int channel,
                                         int count) const {
    constexpr int lead = 4;
    if (token + lead >= segment_.rows) return;
    const float* part = rows[segment_.first_row + token + lead] + channel;
    for (int i = 0; i < count; i += line_bytes / sizeof(float)) __builtin_prefetch(part + i);
  }

  void convolve(int token, int channel, int count, float* out) const {
    std::array<const float*, ops::conv_taps> rows;
    for (int tap = 0; tap < ops::conv_taps; ++tap)
      rows[tap] = input(token - window_rows + tap, channel);
    look_ahead(op_.qkv, token, channel, count);
    kernels_.convolve(rows.data(), op_.conv + channel, shape_.channels(), out, count);
  }

  void unit_vector(int token, int channel, float length, float* out) const {
    convolve(token, channel, shape_.key_size, out);
    const float norm = std::sqrt(kernels_.sum_of_squares(out, shape_.key_size) + 1e-6F);
    kernels_.scale(out, length / norm, nullptr, out, shape_.key_size);
  }

  void run_head(int head, int first, const DeltaRun& run, float* decay, float* beta) const {
    const int row = segment_.first_row + first;
    const int size = shape_.value_size;
    for (int t = 0; t < run.tokens; ++t) {
      float* values = run.values + t * run.stride;
      convolve(first + t, value_channel(head), size, values);
      std::fill(values + size, values + run.stride, 0.F);
      decay[t] = op_.a[row + t][head];
      beta[t] = op_.b[row + t][head];
    }
    kernels_.delta_gates(op_.decay[head], op_.dt_bias[head], decay, beta, run.tokens);

    for (int column = 0; column < size; column += slab_columns) {
      DeltaRun slab = run;
      slab.from += column * run.key_size;
      slab.to += column * run.key_size;
      slab.values += column;
      kernels_.delta_rule(slab);
    }

    if (is_fold()) return;
    for (int t = 0; t < run.tokens; ++t) {
      float* values = run.values + t * run.stride;
      look_ahead(op_.z, first + t, head * size, size);
      look_ahead(op_.out, first + t, head * size, size);
      context_.normalise(values, op_.norm, values, size);
      kernels_.silu_gate(op_.z[row + t] + head * size, values, op_.out[row + t] + head * size,
                         size);
    }
  }

  /// Oldest row first, so that a window which shifts in place is read before it is overwritten.
  void save_window(int channel, int count) const {
    for (int row = 0; row < window_rows; ++row) {
      std::copy_n(input(segment_.rows - window_rows + row, channel), count,
                  to_ + layout_.window + row * shape_.channels() + channel);
    }
  }

  const Context& context_;
  const Kernels& kernels_;
  const ops::GatedDelta& op_;
  const ops::DeltaShape& shape_;
  const SlotLayout layout_;
  const ops::Segment& segment_;
  const int key_head_;
  const int group_;  ///< Value heads for each key head.
  const float* const from_;
  float* const to_;
  const float* zeros_ = nullptr;
};

}  // namespace

std::size_t delta_state_bytes(const ops::DeltaShape& shape) {
  return round_up(SlotLayout(shape).size * sizeof(float), line_bytes);
}

void gated_delta(Context& context, const ops::Batch& batch, const ops::GatedDelta& op) {
  const int heads = op.shape.key_heads;
  context.pool.run(static_cast<int>(batch.segments.size()) * heads, [&](int task, int thread) {
    KeyHeadTask(context, op, batch.segments[task / heads], task % heads)
        .run(context.scratch[thread]);
  });
}

}  // namespace weir::cpu
