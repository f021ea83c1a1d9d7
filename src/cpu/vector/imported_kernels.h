// Products with imported weights, for any vector width. Beyond the float kernels' `Lanes`, they
// need a `Bytes` type with these:
//
//   widen(bytes)           a lane from each signed byte
//   splat_table(table)     16 bytes, ready for look_up(table, codes)
//   Dots<Depth, Quads>     the sums of a group, where Depth quads fit 16 bits, or 0 if it is wide
#pragma once

#include "base/integers.h"
#include "cpu/kernels/braid.h"
#include "cpu/kernels/imported_layouts.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/vector/dots.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {

template <class Lanes, class Bytes, int Vectors = 2>
class VectorImportedKernels {
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;
  using SubScale = Coding::SubScale;
  using Offset = Coding::Offset;

 public:
  static void multiply(const ImportedFormat& format, const PanelProduct& p) {
    if constexpr (!streams) {
      using Streaming = VectorImportedKernels<Lanes, Bytes, streaming_vectors<Lanes>>;
      if (p.tokens == 1) return Streaming::multiply(format, p);
    }
    void (*multiply_tract)(const Tract&, int) = nullptr;
    with_constant<forms::count>(format.form + 1, [&](auto number) {
      multiply_tract = multiply_form<forms::all[number - 1]>;
    });

    __builtin_memset(p.out, 0, sizeof(float) * p.tokens * panel_rows);
    unsigned block = 0;
    const std::byte* inputs = p.inputs;
    for (int left = p.columns; left > 0; left -= block_columns, inputs += p.block_stride) {
      const StripMap& map = left > block_columns ? format.whole : format.last;
      for (int row = 0; row < panel_rows; row += tract_rows) {
        multiply_tract(
            {format, map, p.panel, p.strand_bytes, block + row / strip_rows * map.bytes,
             reinterpret_cast<const GroupedBlock*>(inputs), p.out + row, row % strip_rows},
            p.tokens);
      }
      block += panel_strips * map.bytes;
    }
  }

 private:
  static constexpr bool streams = Vectors == streaming_vectors<Lanes>;  ///< Serves one token.
  static constexpr int run_quads = group_columns / 4;
  static constexpr int tract_rows = Vectors * L::width;
  static constexpr int tract_strips = divide_up(tract_rows, strip_rows);

  static Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

  /// Some vectors' worth of rows in one block: both strips, one, or half of one.
  struct Tract {
    const ImportedFormat& format;
    const StripMap& map;
    const std::byte* panel;
    std::size_t strand_bytes;
    unsigned start;  ///< In bytes, as if the panel were not braided.
    const GroupedBlock* inputs;
    float* out;
    int row;  ///< In its strip.

    [[gnu::always_inline]] int first_row(int v) const {
      return (tract_rows < strip_rows ? row : 0) + v * L::width % strip_rows;
    }

    /// The strip that has vector `v`, from this byte on.
    [[gnu::always_inline]] unsigned place(unsigned offset, int v) const {
      return start + v * L::width / strip_rows * map.bytes + offset;
    }
    [[gnu::always_inline]] Braid braid(unsigned offset, int v) const {
      return Braid(panel, strand_bytes).from(place(offset, v) / line_bytes);
    }
    /// Vector `v`'s share of the 16 values at this offset.
    template <class T>
    [[gnu::always_inline]] const T* rows(unsigned offset, int v) const {
      return reinterpret_cast<const T*>(Braid::locate(panel, strand_bytes, place(offset, v))) +
             first_row(v);
    }
  };

  /// Asks for the weights that follow a tract, a few lines at a time. A burst would stall, and then
  /// leave the memory idle through the arithmetic.
  class Prefetcher {
   public:
    Prefetcher(const Tract& tract, int steps) : strand_bytes_(tract.strand_bytes) {
      const unsigned end = tract.start + tract_strips * tract.map.bytes;
      const unsigned rounds = end / Braid::round_bytes - tract.start / Braid::round_bytes;
      next_ = tract.panel + end / Braid::round_bytes * line_bytes;
      end_ = next_ + rounds * line_bytes;
      stride_ = divide_up<unsigned>(rounds, steps) * line_bytes;
    }

    [[gnu::always_inline]] void step() {
      const std::byte* const stop = next_ + stride_ < end_ ? next_ + stride_ : end_;
      for (; next_ < stop; next_ += line_bytes) {
        WEIR_UNROLL(strand, Braid::strands) Braid::prefetch_after(next_ + strand * strand_bytes_);
      }
    }

   private:
    std::size_t strand_bytes_;
    const std::byte* next_;
    const std::byte* end_;
    std::size_t stride_;
  };

  /// What a group's integer sum and its inputs' sum are multiplied by.
  struct Factors {
    Floats step[Vectors];
    Floats lift[Vectors];
  };

  /// A block's scales and offsets, which are read out of their braid and widened all at once.
  template <CodeForm Form>
  class Scales {
   public:
    [[gnu::always_inline]] explicit Scales(const Tract& tract)
        : bias_(tract.format.bias), span_shift_(__builtin_ctz(tract.format.span / Form.group)) {
      const StripMap& map = tract.map;
      const int spans = ((map.columns / Form.group - 1) >> span_shift_) + 1;
      switch (tract.format.scale_type) {
        case FloatType::f32: widen<float>(tract, 0, spans, scales_); break;
        case FloatType::f16: widen<F16>(tract, 0, spans, scales_); break;
        case FloatType::bf16: widen<BF16>(tract, 0, spans, scales_); break;
      }
      if constexpr (Form.offset != Offset::none) widen<F16>(tract, map.offsets, spans, offsets_);
    }

    [[gnu::always_inline]] Factors factors(const Tract& tract, int group) const {
      const int span = group >> span_shift_;
      const int sub_scales = tract.map.sub_scales + group * strip_rows;
      const auto integers = [&](int offset, int v) {
        return Bytes::widen(tract.template rows<std::int8_t>(offset, v));
      };
      Factors factors;
      WEIR_UNROLL(v, Vectors) {
        Floats step = scales_[span][v];
        if constexpr (Form.sub_scale == SubScale::int8) {
          step *= to_floats(integers(sub_scales, v));
        } else if constexpr (Form.sub_scale == SubScale::uint4) {
          step *= to_floats(integers(sub_scales, v) & 15);
        } else if constexpr (Form.sub_scale != SubScale::none) {
          const Floats sub = L::load(tract.template rows<SmallE4M3>(sub_scales, v)) * 256.F;
          step = Form.sub_scale == SubScale::e4m3 ? step * sub : sub / step;
        }
        factors.step[v] = step;
        factors.lift[v] = -bias_ * step;
        if constexpr (Form.offset != Offset::none) {
          Floats offset = offsets_[span][v];
          if constexpr (Form.offset == Offset::zero_point) {
            offset *= step;
          } else if constexpr (Form.sub_scale == SubScale::int8) {
            offset *= to_floats(integers(tract.map.sub_offsets + group * strip_rows, v));
          } else if constexpr (Form.sub_scale == SubScale::uint4) {
            offset *= to_floats(integers(sub_scales, v) >> 4 & 15);
          }
          factors.lift[v] = -offset;
        }
      }
      return factors;
    }

   private:
    template <class T>
    [[gnu::always_inline]] static void widen(const Tract& tract, int offset, int spans,
                                             Floats (*out)[Vectors]) {
      for (int span = 0; span < spans; ++span, offset += strip_rows * sizeof(T)) {
        WEIR_UNROLL(v, Vectors) out[span][v] = L::load(tract.template rows<T>(offset, v));
      }
    }

    Floats scales_[block_columns / Form.group][Vectors];
    Floats offsets_[block_columns / Form.group][Vectors];
    float bias_;
    int span_shift_;
  };

  /// Walks the weights as they are stored, 32 columns at a time. With `Alone`, it does its own
  /// prefetching, a line for each line that it reads: one token is bound by memory.
  template <CodeForm Form, bool Alone>
  class Packed {
   public:
    [[gnu::always_inline]] Packed(const Tract& tract, const Scales<Form>& scales)
        : tract_(tract),
          scales_(scales),
          table_(Bytes::splat_table(tract.format.table)),
          codes_{tract.braid(tract.map.codes, 0), tract.braid(tract.map.codes, 1)} {
      for (int at = 0; Alone && at < tract.map.codes; at += line_bytes) {
        Braid::prefetch_after(tract.template rows<std::byte>(at, 0));
      }
    }

    /// Four columns of each row.
    [[gnu::always_inline]] Ints levels(int quad, int v) const {
      Ints codes = read(low_plane(Form.bits), quad, v);
      if constexpr (high_plane(Form.bits).bits > 0) codes |= read(high_plane(Form.bits), quad, v);
      return Form.levels == CodeForm::plain ? codes : Bytes::look_up(table_, codes);
    }

    [[gnu::always_inline]] Factors factors(int group) const {
      return scales_.factors(tract_, group);
    }

    [[gnu::always_inline]] void advance() {
      WEIR_UNROLL(s, tract_strips) codes_[s] = codes_[s].from(Form.bits);
    }

   private:
    [[gnu::always_inline]] Ints read(CodePlane plane, int quad, int v) const {
      const std::byte* line = codes_[v * L::width / strip_rows].line(plane.line(quad));
      if (Alone && plane.shift(quad) == 0 && v * L::width % strip_rows == 0)
        Braid::prefetch_after(line);
      using Words [[gnu::vector_size(sizeof(Ints))]] = std::uint32_t;
      Words words;
      __builtin_memcpy(&words, line + tract_.first_row(v) * 4, sizeof words);
      const int down = plane.shift(quad) - plane.first;
      return __builtin_bit_cast(Ints, down >= 0 ? words >> down : words << -down) & plane.mask();
    }

    const Tract& tract_;
    const Scales<Form>& scales_;
    Ints table_;
    Braid codes_[2];
  };

  /// A tract unpacked once into the L1 cache, for several tokens. It has one shape for every form.
  struct Buffer {
    Ints levels[block_groups][run_quads][Vectors];
    Factors factors[2 * block_groups];
  };

  /// Walks a Buffer.
  struct Unpacked {
    const Buffer& buffer;
    Prefetcher& ahead;
    int run = 0;

    [[gnu::always_inline]] Ints levels(int quad, int v) const {
      return buffer.levels[run][quad][v];
    }
    [[gnu::always_inline]] const Factors& factors(int group) const { return buffer.factors[group]; }
    [[gnu::always_inline]] void advance() {
      ++run;
      ahead.step();
    }
  };

  template <CodeForm Form>
  [[gnu::flatten]] static void multiply_form(const Tract& tract, int tokens) {
    constexpr int quads = Form.group / 4;
    // A pair of products is at most 2 · 127 · level.
    constexpr int fitting = Form.is_signed()                  ? 0
                            : Form.levels == CodeForm::narrow ? 4
                                                              : 128 >> Form.bits;
    using Dots = typename Bytes::template Dots<(fitting < quads ? fitting : quads), quads>;
    const Scales<Form> scales(tract);
    if constexpr (streams) {
      if (tokens == 1) {
        return tile<Dots, Form.group, Form.has_lift(), 1>(tract, Packed<Form, true>(tract, scales),
                                                          0);
      }
    }
    if constexpr (Vectors > 1) multiply_several<Dots>(tract, scales, tokens);
  }

  template <class Dots, CodeForm Form>
  [[gnu::always_inline]] static void multiply_several(const Tract& tract,
                                                      const Scales<Form>& scales, int tokens) {
    constexpr int quads = Form.group / 4;
    const int runs = tract.map.columns / group_columns;
    Prefetcher ahead(tract, runs * (1 + divide_up(tokens, Dots::max_tokens)));
    Packed<Form, false> packed(tract, scales);
    Buffer buffer;
    for (int run = 0; run < runs; ++run, packed.advance()) {
      ahead.step();
      WEIR_UNROLL(quad, run_quads) {
        WEIR_UNROLL(v, Vectors) buffer.levels[run][quad][v] = packed.levels(quad, v);
      }
      constexpr int parts = run_quads / quads;
      WEIR_UNROLL(part, parts)
        buffer.factors[run * parts + part] = packed.factors(run * parts + part);
    }
    for_tiles<Dots::max_tokens>(tokens, [&](int first, auto count) {
      // Tiles are of about one size, so none has a single token.
      if constexpr (count > 1) {
        shared_tile<Dots, Form.group, Form.has_lift(), count>(tract, buffer, ahead, first);
      }
    });
  }

  template <class Dots, int Group, bool Lifted, int Tokens>
  [[gnu::noinline, gnu::flatten]] static void shared_tile(const Tract& tract, const Buffer& buffer,
                                                          Prefetcher& ahead, int first) {
    tile<Dots, Group, Lifted, Tokens>(tract, Unpacked{buffer, ahead}, first);
  }

  template <class Dots, int Group, bool Lifted, int Tokens, class Weights>
  [[gnu::always_inline]] static void tile(const Tract& tract, Weights weights, int first) {
    constexpr int parts = group_columns / Group;
    const GroupedBlock* inputs = tract.inputs + first;
    float* const out = tract.out + first * panel_rows;
    const int runs = tract.map.columns / group_columns;
    Floats totals[Tokens][Vectors];
    WEIR_UNROLL(t, Tokens) {
      WEIR_UNROLL(v, Vectors) totals[t][v] = L::load(out + t * panel_rows + v * L::width);
    }
    for (int run = 0; run < runs; ++run, weights.advance()) {
      WEIR_UNROLL(part, parts) {
        Dots dots[Tokens][Vectors];
        add_group<Lanes, Group / 4>(dots, weights, part * Group / 4, inputs,
                                    run * group_columns + part * Group);
        const int group = run * parts + part;
        const Factors& factors = weights.factors(group);
        WEIR_UNROLL(t, Tokens) {
          const GroupedBlock& input = inputs[t];
          const Floats sum = L::splat(parts == 1 ? input.sums[group] : input.half_sums[group]);
          WEIR_UNROLL(v, Vectors) {
            const Floats dot = to_floats(dots[t][v].total(input.corrections + group * Group / 16));
            totals[t][v] = L::fma(dot, factors.step[v] * input.scales[run], totals[t][v]);
            if constexpr (Lifted) totals[t][v] = L::fma(factors.lift[v], sum, totals[t][v]);
          }
        }
      }
    }
    WEIR_UNROLL(t, Tokens) {
      WEIR_UNROLL(v, Vectors) L::store(out + t * panel_rows + v * L::width, totals[t][v]);
    }
  }
};

}  // namespace weir::cpu
