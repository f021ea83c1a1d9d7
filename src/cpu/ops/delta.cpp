// A value head shares nothing with the others, from the convolution to the gated norm. So the whole
// mixer is one parallel job. A task takes all the value heads of a key head, which have their
// queries and keys in common, unless that would leave threads idle.

#include "cpu/ops/delta.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "cpu/kernels/prefetch.h"

namespace weir::cpu {
namespace {

constexpr int window_rows = ops::conv_taps - 1;
constexpr int log_rows = delta_block - 1;
constexpr int run_tokens = 32;  // Their queries, keys and values stay in the L2 cache.
constexpr int line_floats = line_bytes / sizeof(float);

/// A slot has each head's state as [slab][key_size][32], and then each head's tail. The heads are
/// ordered by their key heads.
///
/// A tail is what has yet to reach the state: the number of tokens in its log, their decays, and
/// the convolution's window [3][query, key, value], oldest row first. Then each has its key and
/// update.
struct SlotLayout {
  explicit SlotLayout(const ops::DeltaShape& shape)
      : values(round_up(shape.value_size, slab_columns)),
        state(values * shape.key_size),
        window_row(2 * shape.key_size + shape.value_size),
        log_row(shape.key_size + values),
        log(window + window_rows * window_row),
        tail(round_up(log + log_rows * log_row, line_floats)),
        heads(shape.value_heads) {}

  std::size_t size() const { return heads * (state + tail); }
  std::size_t tail_of(int head) const { return heads * state + head * tail; }

  static constexpr int decays = 1;
  static constexpr int window = line_floats;
  int values;  ///< As padded.
  std::size_t state;
  int window_row;
  int log_row;
  int log;
  std::size_t tail;
  int heads;
};

/// Some value heads of one key head, for one segment.
class HeadsTask {
 public:
  HeadsTask(const Context& context, const ops::GatedDelta& op, const ops::Segment& segment,
            int first, int count)
      : context_(context),
        kernels_(context.kernels),
        op_(op),
        shape_(op.shape),
        layout_(op.shape),
        segment_(segment),
        first_(first),
        count_(count),
        group_(shape_.value_heads / shape_.key_heads),
        key_head_(first / group_),
        from_(slot(segment.state_from)),
        to_(slot(segment.state_to)) {}

  void run(Scratch& scratch) {
    take_room(scratch);
    read_logs();
    for (int first = 0, tokens = 0; first < segment_.rows; first += tokens) {
      tokens = std::min(run_tokens - logged_, segment_.rows - first);
      prepare_keys(first, tokens);
      for (int member = 0; member < count_; ++member) run_head(member, first, tokens);
      carry_log(logged_ + tokens);
    }
    for (int member = 0; to_ && member < count_; ++member) save(member);
  }

 private:
  /// A part of the convolution's channels, and where a window keeps it.
  struct Channels {
    int first;
    int count;
    int in_window;
  };

  /// Only the state is wanted.
  bool is_fold() const { return op_.out.data == nullptr; }

  float* slot(int index) const {
    return index == ops::no_slot ? nullptr : reinterpret_cast<float*>(op_.states[index]);
  }

  int value_head(int member) const {
    const int head = first_ + member;
    return shape_.tiled_heads ? head % group_ * shape_.key_heads + key_head_ : head;
  }

  Channels queries() const { return {key_head_ * shape_.key_size, shape_.key_size, 0}; }
  Channels keys() const {
    return {(shape_.key_heads + key_head_) * shape_.key_size, shape_.key_size, shape_.key_size};
  }
  Channels values(int member) const {
    return {2 * shape_.key_heads * shape_.key_size + value_head(member) * shape_.value_size,
            shape_.value_size, 2 * shape_.key_size};
  }

  const float* old_tail(int member) const {
    return from_ ? from_ + layout_.tail_of(first_ + member) : zeros_;
  }
  const float* old_state(int member) const {
    return from_ ? from_ + (first_ + member) * layout_.state : zeros_;
  }
  float* new_state(int member) const {
    return to_ ? to_ + (first_ + member) * layout_.state : uncommitted_ + member * layout_.state;
  }
  float* key(int row) const { return keys_ + row * shape_.key_size; }
  float* update(int member, int row) const {
    return updates_ + (member * run_tokens + row) * layout_.values;
  }
  float* decays(int member) const { return decays_ + member * run_tokens; }

  void take_room(Scratch& scratch) {
    const std::size_t zeros = from_ ? 0 : std::max(layout_.state, layout_.tail);
    const std::size_t values = run_tokens * layout_.values;
    std::tie(queries_, keys_, updates_, out_, decays_, zeros_, uncommitted_) = std::tuple_cat(
        scratch.take(run_tokens * shape_.key_size, run_tokens * shape_.key_size, count_ * values,
                     values, count_ * run_tokens, zeros, to_ ? 0 : count_ * layout_.state));
    std::fill_n(zeros_, zeros, 0.F);
  }

  void read_logs() {
    std::uint32_t logged = 0;
    std::memcpy(&logged, old_tail(0), sizeof logged);
    saved_ = logged_ = static_cast<int>(logged % delta_block);
    for (int member = 0; member < count_; ++member) {
      const float* tail = old_tail(member);
      std::copy_n(tail + SlotLayout::decays, logged_, decays(member));
      for (int row = 0; row < logged_; ++row) {
        const float* entry = tail + layout_.log + row * layout_.log_row;
        if (member == 0) std::copy_n(entry, shape_.key_size, key(row));
        std::copy_n(entry + shape_.key_size, layout_.values, update(member, row));
      }
    }
  }

  /// The rows after the last whole block begin the next run.
  void carry_log(int rows) {
    logged_ = rows % delta_block;
    const int first = rows - logged_;
    if (first == 0) return;
    has_moved_ = true;
    saved_ = 0;
    std::copy_n(key(first), logged_ * shape_.key_size, key(0));
    for (int member = 0; member < count_; ++member) {
      std::copy_n(update(member, first), logged_ * layout_.values, update(member, 0));
      std::copy_n(decays(member) + first, logged_, decays(member));
    }
  }

  /// The convolution's input at a token of the segment, or at one of the three before it.
  const float* input(int member, int token, Channels part) const {
    if (token >= 0) return op_.qkv[segment_.first_row + token] + part.first;
    return old_tail(member) + SlotLayout::window + (window_rows + token) * layout_.window_row +
           part.in_window;
  }

  /// A head's parts of the tokens' rows lie too far apart for the processor to foresee.
  [[gnu::always_inline]] void look_ahead(const auto& rows, int token, int channel,
                                         int count) const {
    constexpr int lead = 4;
    if (token + lead >= segment_.rows) return;
    const float* part = rows[segment_.first_row + token + lead] + channel;
    for (int i = 0; i < count; i += line_floats) __builtin_prefetch(part + i);
  }

  void convolve(int member, int token, Channels part, float* out) const {
    std::array<const float*, ops::conv_taps> rows;
    for (int tap = 0; tap < ops::conv_taps; ++tap)
      rows[tap] = input(member, token - window_rows + tap, part);
    look_ahead(op_.qkv, token, part.first, part.count);
    kernels_.convolve(rows.data(), op_.conv + part.first, shape_.channels(), out, part.count);
  }

  void unit_vectors(int first, int tokens, Channels part, float length, float* out) const {
    const int size = shape_.key_size;
    std::array<float, run_tokens> factors;
    for (int t = 0; t < tokens; ++t) convolve(0, first + t, part, out + t * size);
    for (int t = 0; t < tokens; ++t)
      factors[t] = length / std::sqrt(kernels_.sum_of_squares(out + t * size, size) + 1e-6F);
    for (int t = 0; t < tokens; ++t, out += size)
      kernels_.scale(out, factors[t], nullptr, out, size);
  }

  /// The run's keys and queries, and their products with the earlier keys of their blocks.
  void prepare_keys(int first, int tokens) {
    const int size = shape_.key_size;
    unit_vectors(first, tokens, keys(), 1, key(logged_));
    if (!is_fold())
      unit_vectors(first, tokens, queries(), 1 / std::sqrt(static_cast<float>(size)), queries_);
    for (int t = 0; t < tokens; ++t) {
      const int row = logged_ + t, place = row % delta_block;
      DeltaStep& dots = dots_[t] = {};
      kernels_.dots(key(row - place), place, key(row), size, dots.recall);
      if (!is_fold())
        kernels_.dots(key(row - place), place + 1, queries_ + t * size, size, dots.read);
    }
  }

  void plan_steps(int member, int first, int tokens, DeltaStep* steps) const {
    const int head = value_head(member);
    float* const decay = decays(member);
    std::array<float, run_tokens> beta;
    for (int t = 0; t < tokens; ++t) {
      decay[logged_ + t] = op_.a[segment_.first_row + first + t][head];
      beta[t] = op_.b[segment_.first_row + first + t][head];
    }
    kernels_.delta_gates(op_.decay[head], op_.dt_bias[head], decay + logged_, beta.data(), tokens);

    float kept = 1;
    std::array<float, delta_block> faded{};
    for (int row = 0; row < logged_ + tokens; ++row) {
      const int place = row % delta_block;
      kept = (place == 0 ? 1 : kept) * decay[row];
      for (int j = 0; j < delta_block; ++j) faded[j] = j < place ? faded[j] * decay[row] : 1;
      if (row < logged_) continue;
      const DeltaStep& dots = dots_[row - logged_];
      DeltaStep step{.beta = beta[row - logged_], .kept = kept};
      for (int j = 0; j < delta_block; ++j) {
        step.decays[j] = faded[j];
        step.recall[j] = faded[j] * dots.recall[j];
        step.read[j] = faded[j] * dots.read[j];
      }
      steps[row - logged_] = step;
    }
  }

  void run_head(int member, int first, int tokens) const {
    const int size = shape_.value_size;
    for (int t = 0; t < tokens; ++t) {
      float* row = update(member, logged_ + t);
      convolve(member, first + t, values(member), row);
      std::fill(row + size, row + layout_.values, 0.F);
    }
    std::array<DeltaStep, run_tokens> steps;
    plan_steps(member, first, tokens, steps.data());

    // The next head's tail comes in while this one's state is read.
    const std::size_t ahead = first == 0 && from_ ? layout_.log + logged_ * layout_.log_row : 0;
    for (int column = 0; column < size; column += slab_columns) {
      for (std::size_t at = ahead * column / layout_.values;
           at < ahead * (column + slab_columns) / layout_.values; at += line_floats) {
        prefetch_streamed(old_tail(member) + layout_.tail + at);
      }
      const int slab = column * shape_.key_size;
      kernels_.delta_rule({.from = (has_moved_ ? new_state(member) : old_state(member)) + slab,
                           .to = new_state(member) + slab,
                           .key_size = shape_.key_size,
                           .logged = logged_,
                           .tokens = tokens,
                           .steps = steps.data(),
                           .keys = keys_,
                           .queries = is_fold() ? nullptr : queries_,
                           .updates = update(member, 0) + column,
                           .out = out_ + column,
                           .stride = static_cast<std::size_t>(layout_.values)});
    }

    if (is_fold()) return;
    const int channel = value_head(member) * size;
    const auto gate = shape_.sigmoid_gate ? kernels_.sigmoid_gate : kernels_.silu_gate;
    for (int t = 0; t < tokens; ++t) {
      float* out = out_ + t * layout_.values;
      context_.normalise(out, op_.norm, out, size);
    }
    for (int t = 0, row = segment_.first_row + first; t < tokens; ++t, ++row) {
      look_ahead(op_.z, first + t, channel, size);
      look_ahead(op_.out, first + t, channel, size);
      gate(op_.z[row] + channel, out_ + t * layout_.values, op_.out[row] + channel, size);
    }
  }

  void save(int member) const {
    float* const tail = to_ + layout_.tail_of(first_ + member);
    const bool in_place = to_ == from_;
    if (!in_place && !has_moved_) std::copy_n(old_state(member), layout_.state, new_state(member));
    // No stale entry is left, so a slot's bytes depend on its tokens alone.
    if (!in_place || has_moved_) {
      std::fill_n(tail, SlotLayout::window, 0.F);
      std::fill(tail + layout_.log, tail + layout_.tail, 0.F);
    }
    std::memcpy(tail, &logged_, sizeof logged_);
    std::copy_n(decays(member), logged_, tail + SlotLayout::decays);
    for (int row = in_place ? saved_ : 0; row < logged_; ++row) {
      float* entry = tail + layout_.log + row * layout_.log_row;
      std::copy_n(update(member, row), layout_.values,
                  std::copy_n(key(row), shape_.key_size, entry));
    }
    // Oldest row first, so that a window which shifts in place is read before it is overwritten.
    for (int row = 0; row < window_rows; ++row) {
      for (const Channels part : {queries(), keys(), values(member)}) {
        std::copy_n(input(member, segment_.rows - window_rows + row, part), part.count,
                    tail + SlotLayout::window + row * layout_.window_row + part.in_window);
      }
    }
  }

  const Context& context_;
  const Kernels& kernels_;
  const ops::GatedDelta& op_;
  const ops::DeltaShape& shape_;
  const SlotLayout layout_;
  const ops::Segment& segment_;
  const int first_;  ///< In a slot's order.
  const int count_;
  const int group_;  ///< Value heads for each key head.
  const int key_head_;
  const float* const from_;
  float* const to_;

  int logged_ = 0;          ///< Rows of the keys, updates and decays that precede the run's own,
  int saved_ = 0;           ///< and those of them that the old slot's log has too.
  bool has_moved_ = false;  ///< A block has ended, so the new states are the ones to read.
  float* queries_ = nullptr;
  float* keys_ = nullptr;
  float* updates_ = nullptr;
  float* out_ = nullptr;
  float* decays_ = nullptr;
  float* zeros_ = nullptr;
  float* uncommitted_ = nullptr;
  std::array<DeltaStep, run_tokens> dots_;  ///< `recall` and `read`, before their decays.
};

}  // namespace

std::size_t delta_state_bytes(const ops::DeltaShape& shape) {
  return SlotLayout(shape).size() * sizeof(float);
}

void gated_delta(Context& context, const ops::Batch& batch, const ops::GatedDelta& op) {
  const int segments = static_cast<int>(batch.segments.size());
  const bool has_enough = segments * op.shape.key_heads >= 2 * context.pool.size();
  const int count = has_enough ? op.shape.value_heads / op.shape.key_heads : 1;
  const int tasks = op.shape.value_heads / count;
  context.pool.run(segments * tasks,
                   [&](int task, int thread) {
                     HeadsTask(context, op, batch.segments[task / tasks], task % tasks * count,
                               count)
                         .run(context.scratch[thread]);
                   },
                   {.bytes = segments * delta_state_bytes(op.shape)});
}

}  // namespace weir::cpu
