// The two ways in which a tile meets the panels of formats/codes.h: as they are stored, or unpacked
// into the L1 cache. Each gives levels(quad, v) and factors(group), and goes on by 32 columns.
#pragma once

#include "base/integers.h"
#include "cpu/kernels/dots.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/prefetch.h"

namespace weir::cpu {

constexpr int tract_vectors = 2;

/// Two vectors' worth of rows in one block: the whole panel's, or a half or a quarter.
struct Tract {
  Panel block;
  int row;
  int groups;     ///< Of 32 columns.
  bool is_first;  ///< Of the panel's blocks,
  bool is_last;   ///< and likewise.
};

/// What a group's integer sums are scaled by. A form sets only those that it has.
template <class Bytes>
struct Factors {
  typename Bytes::Floats step[tract_vectors];
  typename Bytes::Floats lift[tract_vectors];     ///< The factor of the inputs' sum.
  typename Bytes::Ints multiples[tract_vectors];  ///< In place of a step, if it is rotated.
  typename Bytes::Ints start[tract_vectors];      ///< For Winograd's products.
};

/// Weights as they are stored. If they `Stream`, they ask for a line ahead for each that they read.
template <class Bytes, class Dots, CodeForm Form, bool Stream>
class StoredWeights {
  using L = Lanewise<Bytes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;
  using SubScale = Coding::SubScale;
  static constexpr Strands strands{Form.bits};
  static constexpr int tracts = panel_rows / (tract_vectors * L::width);

 public:
  /// A block's scales and offsets, widened.
  struct Spans {
    Floats scales[block_columns / Form.group][tract_vectors];
    Floats offsets[block_columns / Form.group][tract_vectors];
  };

  [[gnu::always_inline]] StoredWeights(const CodeFormat& format, const Tract& tract, Spans& spans)
      : spans_(spans),
        at_(tract.block),
        row_(tract.row),
        sub_scales_(at_.plain + format.map.sub_scales + row_),
        sub_offsets_(at_.plain + format.map.sub_offsets + row_),
        span_shift_(__builtin_ctz(format.span / Form.group)),
        ahead_(at_, strands, first_half(row_)),
        plain_step_(format.map.bytes / (tracts * block_groups)),
        // Scales are wanted as their block begins, so they are a block further on.
        plain_ahead_(at_.plain + (first_half(row_) + 2 * block_groups) *
                                     (format.map.bytes / (2 * block_groups))),
        table_(
            biased(Bytes::splat_table(format.table), Form.is_signed() ? Bytes::signed_bias : 0)) {
    if constexpr (Form.rotated) return;
    const int count = block_columns / Form.group >> span_shift_;
    switch (format.scale_type) {
      case FloatType::f32: widen<float>(at_.plain, count, spans.scales); break;
      case FloatType::f16: widen<F16>(at_.plain, count, spans.scales); break;
      case FloatType::bf16: widen<BF16>(at_.plain, count, spans.scales); break;
    }
    if (Form.has_offset()) widen<F16>(at_.plain + format.map.offsets, count, spans.offsets);
  }

  /// Four columns of each row.
  [[gnu::always_inline]] Ints levels(int quad, int v) const {
    Ints codes = read(low_plane(Form.bits), quad, v);
    if constexpr (high_plane(Form.bits).bits > 0) codes |= read(high_plane(Form.bits), quad, v);
    if constexpr (Form.levels != CodeForm::plain) return Bytes::look_up(table_, codes);
    return Form.is_signed() ? biased(codes, Bytes::signed_bias) : codes;
  }

  [[gnu::always_inline]] Factors<Bytes> factors(int group) const {
    Factors<Bytes> factors;
    WEIR_UNROLL(v, tract_vectors) {
      const int at = group * panel_rows + v * L::width;
      const auto* subs = reinterpret_cast<const std::int8_t*>(sub_scales_ + at);
      if constexpr (Form.rotated) {
        factors.multiples[v] = Dots::multiples(Bytes::widen(subs));
        continue;
      }
      Floats step = spans_.scales[group >> span_shift_][v];
      if constexpr (Form.sub_scale == SubScale::int8) {
        step *= L::to_floats(Bytes::widen(subs));
      } else if constexpr (Form.sub_scale == SubScale::uint4) {
        step *= L::to_floats(Bytes::widen(subs) & 15);
      } else if constexpr (Form.sub_scale != SubScale::none) {
        const Floats sub = L::load(reinterpret_cast<const SmallE4M3*>(subs)) * 256.F;
        step = Form.sub_scale == SubScale::e4m3 ? step * sub : sub / step;
      }
      factors.step[v] = step;
      if constexpr (Form.has_offset()) {
        Floats lift = -spans_.offsets[group >> span_shift_][v];
        if constexpr (Form.offset == Coding::Offset::zero_point) {
          lift *= step;
        } else if constexpr (Form.sub_scale == SubScale::int8) {
          lift *=
              L::to_floats(Bytes::widen(reinterpret_cast<const std::int8_t*>(sub_offsets_ + at)));
        } else if constexpr (Form.sub_scale == SubScale::uint4) {
          lift *= L::to_floats(Bytes::widen(subs) >> 4 & 15);
        }
        factors.lift[v] = lift;
      }
    }
    return factors;
  }

  [[gnu::always_inline]] void advance() {
    at_.codes += at_.step;
    if constexpr (!Stream) return;
    is_due_ = !is_due_;
    if (tracts < 4 || is_due_) ahead_.fetch_half();
    if (tracts == 1) ahead_.fetch_half();
    prefetch_streamed(plain_ahead_);
    if (Form.has_offset() || Form.group == 16) prefetch_streamed(plain_ahead_ + plain_step_ / 2);
    plain_ahead_ += plain_step_;
  }

 private:
  /// Of 32 columns. The tracts of a block share its prefetching, so the first gains on it by half.
  static constexpr unsigned first_half(int row) {
    return 2 * strands.lead() + (tracts > 1 ? block_groups : 0) +
           2 * block_groups * row / panel_rows;
  }

  template <class T>
  [[gnu::always_inline]] void widen(const std::byte* from, int count,
                                    Floats (*out)[tract_vectors]) const {
    const T* values = reinterpret_cast<const T*>(from) + row_;
    for (int span = 0; span < count; ++span, values += panel_rows) {
      WEIR_UNROLL(v, tract_vectors) out[span][v] = L::load(values + v * L::width);
    }
  }

  [[gnu::always_inline]] Ints read(CodePlane plane, int quad, int v) const {
    using Words [[gnu::vector_size(sizeof(Ints))]] = std::uint32_t;
    Words words;
    __builtin_memcpy(
        &words, strands.locate(at_, 0, plane.slice(quad)) + (row_ + v * L::width) * quad_columns,
        sizeof words);
    const int down = plane.shift(quad) - plane.first;
    return __builtin_bit_cast(Ints, (down >= 0 ? words >> down : words << -down) & plane.mask());
  }

  const Spans& spans_;
  Panel at_;
  int row_;
  const std::byte* sub_scales_;
  const std::byte* sub_offsets_;
  int span_shift_;
  CodesAhead ahead_;
  unsigned plain_step_;
  const std::byte* plain_ahead_;
  Ints table_;
  bool is_due_ = false;
};

/// Asks for a block's worth of weights, a little at each of so many steps. A burst would stall, and
/// then leave the memory idle through the arithmetic. It takes no branches, and so asks for most
/// lines several times.
class Prefetcher {
 public:
  [[gnu::always_inline]] Prefetcher(const CodeFormat& format, Strands strands, const Panel& block,
                                    int passes)
      : next_(block.codes + lead * block_groups * block.step),
        plain_(block.plain + lead * format.map.bytes),
        step_(divide_up<unsigned>(block.step, passes)),
        plain_step_(divide_up<unsigned>(format.map.bytes / block_groups, passes)) {
    WEIR_UNROLL(i, lines) {
      offsets_[i] = block.is_braided() ? i % strands.count * block.distance : i * step_ / lines;
    }
  }

  [[gnu::always_inline]] void step() {
    WEIR_UNROLL(i, lines) prefetch_streamed(next_ + offsets_[i]);
    prefetch_streamed(plain_);
    next_ += step_;
    plain_ += plain_step_;
  }

 private:
  static constexpr int lead = 2;  ///< Blocks.
  static constexpr int lines = 5;

  const std::byte* next_;
  const std::byte* plain_;
  unsigned step_;
  unsigned plain_step_;
  std::size_t offsets_[lines];
};

/// A tract unpacked once, for many tokens. It has one shape for every form.
template <class Bytes>
struct UnpackedTract {
  typename Bytes::Ints levels[block_groups][group_quads][tract_vectors];
  Factors<Bytes> factors[2 * block_groups];
};

template <class Bytes>
struct UnpackedWeights {
  const UnpackedTract<Bytes>& tract;
  Prefetcher& ahead;
  int run = 0;

  [[gnu::always_inline]] auto levels(int quad, int v) const {
    auto levels = tract.levels[run][quad][v];
    Bytes::pin(levels);  // Or it would be loaded again for each token.
    return levels;
  }
  [[gnu::always_inline]] const Factors<Bytes>& factors(int group) const {
    return tract.factors[group];
  }
  [[gnu::always_inline]] void advance() {
    ++run;
    ahead.step();
  }
};

}  // namespace weir::cpu
