// The product of a panel of codes with some tokens, for every form and instruction set.
//
// A form's weights yield levels and factors, an instruction set's Dots sum them with the inputs,
// and a Scaling adds those sums to the result. A few tokens meet the weights as they stream past.
// Many meet them in the L1 cache, a block at a time.
#pragma once

#include <type_traits>
#include <utility>

#include "cpu/kernels/weights.h"
#include "cpu/kernels/winograd.h"

namespace weir::cpu {

/// All that a tile knows of a form, so that forms share their tiles.
struct Scaling {
  int group;
  bool rotated;
  bool lifted;
  bool started;  ///< The levels have a bias.
  bool ternary;
  bool winograd = false;
};

template <class Bytes>
class CodeProduct {
  using L = Lanewise<Bytes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;

 public:
  template <bool Winograd>
  static void multiply(const CodeFormat& format, const PanelProduct& product) {
    static constexpr auto table = []<int... Forms>(std::integer_sequence<int, Forms...>) {
      struct {
        void (*multiply[forms::count])(const CodeFormat&, const PanelProduct&);
      } all{{multiply_form<forms::all[Forms], (Winograd && forms::all[Forms].is_small())>...}};
      return all;
    }
    (std::make_integer_sequence<int, forms::count>());
    table.multiply[format.form](format, product);
  }

 private:
  static constexpr int tract_rows = tract_vectors * L::width;
  alignas(line_bytes) static constexpr float zeros[6 * panel_rows]{};  ///< For any tile.

  static constexpr Operands operands(CodeForm form) {
    if (form.is_signed()) return {Operands::both_signed};
    // A pair of products is at most 2 · 127 · level.
    const int depth = form.levels == CodeForm::narrow ? 4 : 128 >> form.bits;
    const int quads = form.group / quad_columns;
    return {Operands::unsigned_levels, depth < quads ? depth : quads, form.rotated || form.ternary};
  }

  static constexpr Scaling scaling(CodeForm form, bool winograd = false) {
    const bool biased = form.is_signed() ? Bytes::signed_bias != 0 : !form.has_offset();
    return {form.group,         form.rotated, form.has_offset(),
            biased || winograd, form.ternary, winograd};
  }

  template <CodeForm Form>
  using DotsFor = typename Bytes::template Dots<operands(Form)>;

  template <CodeForm Form, bool Winograd>
  static void multiply_form(const CodeFormat& format, const PanelProduct& p) {
    // Stored weights take some registers to unpack.
    constexpr int most = DotsFor<Form>::max_tokens;
    constexpr int few = L::registers < 32 && most > 4 ? 4 : most;
    if (p.tokens > few) return multiply_many<Form, Winograd>(format, p);
    with_constant<few>(p.tokens, [&](auto tokens) { multiply_few<Form, tokens>(format, p); });
  }

  /// Calls body(tract, inputs) with the first tract of each block.
  template <class Body>
  [[gnu::always_inline]] static void for_blocks(const CodeFormat& format, const PanelProduct& p,
                                                const Body& body) {
    Panel block = p.panel;
    const std::byte* inputs = p.inputs;
    for (int left = p.columns / group_columns; left > 0; left -= block_groups) {
      body(Tract{block, 0, left < block_groups ? left : block_groups, inputs == p.inputs,
                 left <= block_groups},
           reinterpret_cast<const InputBlock*>(inputs));
      block.plain += format.map.bytes;
      block.codes += block_groups * block.step;
      inputs += p.block_stride;
    }
  }

  template <CodeForm Form, int Tokens>
  [[gnu::noinline, gnu::flatten]] static void multiply_few(const CodeFormat& format,
                                                           const PanelProduct& p) {
    using Weights = StoredWeights<Bytes, DotsFor<Form>, Form, true>;
    expect_delivery(p.delivery, 0, Tokens);
    for_blocks(format, p, [&](Tract tract, const InputBlock* inputs) {
      for (; tract.row < panel_rows; tract.row += tract_rows) {
        typename Weights::Spans spans;
        tile<DotsFor<Form>, scaling(Form), Tokens>(Weights(format, tract, spans), tract, inputs,
                                                   p.sums);
      }
    });
    L::deliver(p, 0, Tokens);
  }

  template <CodeForm Form, bool Winograd>
  [[gnu::noinline, gnu::flatten]] static void multiply_many(const CodeFormat& format,
                                                            const PanelProduct& p) {
    using Dots = std::conditional_t<Winograd, winograd::Dots<Bytes, operands(Form)>, DotsFor<Form>>;
    const int passes = panel_rows / tract_rows * divide_up(p.tokens, Dots::max_tokens);
    for_blocks(format, p, [&](Tract tract, const InputBlock* inputs) {
      Prefetcher ahead(format, Strands(Form.bits), tract.block, passes);
      for (; tract.row < panel_rows; tract.row += tract_rows) {
        UnpackedTract<Bytes> weights;
        unpack<Dots, Form, Winograd>(format, tract, weights);
        multiply_unpacked<Dots, scaling(Form, Winograd)>(weights, ahead, tract, inputs, p);
      }
    });
  }

  template <class Dots, CodeForm Form, bool Winograd>
  static void unpack(const CodeFormat& format, const Tract& tract, UnpackedTract<Bytes>& out) {
    constexpr int parts = group_columns / Form.group;
    typename StoredWeights<Bytes, Dots, Form, false>::Spans spans;
    StoredWeights<Bytes, Dots, Form, false> stored(format, tract, spans);
    for (int run = 0; run < tract.groups; ++run, stored.advance()) {
      WEIR_UNROLL(v, tract_vectors) {
        Ints levels[group_quads];
        WEIR_UNROLL(quad, group_quads) levels[quad] = stored.levels(quad, v);
        if constexpr (Winograd) out.factors[run].start[v] = winograd::prepare_rows<Bytes>(levels);
        WEIR_UNROLL(quad, group_quads) out.levels[run][quad][v] = levels[quad];
        WEIR_UNROLL(part, parts) {
          const Factors<Bytes> factors = stored.factors(run * parts + part);
          Factors<Bytes>& to = out.factors[run * parts + part];
          if constexpr (Form.rotated) to.multiples[v] = factors.multiples[v];
          if constexpr (!Form.rotated) to.step[v] = factors.step[v];
          if constexpr (Form.has_offset()) to.lift[v] = factors.lift[v];
        }
      }
    }
  }

  /// Each tile's results go out as soon as they are whole, so that their stores hide behind the
  /// next.
  template <class Dots, Scaling How>
  [[gnu::noinline, gnu::flatten]] static void multiply_unpacked(const UnpackedTract<Bytes>& weights,
                                                                Prefetcher& ahead,
                                                                const Tract& tract,
                                                                const InputBlock* inputs,
                                                                const PanelProduct& p) {
    const bool finishes = tract.is_last && tract.row + tract_rows == panel_rows;
    for_tiles<Dots::max_tokens>(p.tokens, [&](int first, auto count) {
      // Tiles are of about one size, so none has a single token.
      if constexpr (count > 1) {
        if (finishes) expect_delivery(p.delivery, first, count);
        unpacked_tile<Dots, How, count>(weights, ahead, tract, inputs + first,
                                        p.sums + first * panel_rows);
        if (finishes) L::deliver(p, first, count);
      }
    });
  }

  template <class Dots, Scaling How, int Tokens>
  [[gnu::noinline, gnu::flatten]] static void unpacked_tile(const UnpackedTract<Bytes>& weights,
                                                            Prefetcher& ahead, const Tract& tract,
                                                            const InputBlock* inputs, float* sums) {
    tile<Dots, How, Tokens>(UnpackedWeights<Bytes>{weights, ahead}, tract, inputs, sums);
  }

  [[gnu::always_inline]] static void expect_delivery(const Delivery& to, int first, int count) {
    for (int t = first; to.out && t < first + count; ++t) {
      WEIR_UNROLL(s, panel_strips) __builtin_prefetch(to.out + t * to.stride + s * strip_rows, 1);
    }
  }

  template <class Dots, Scaling How, int Tokens, class Weights>
  requires(How.ternary)
      [[gnu::always_inline]] static void tile(Weights weights, const Tract& tract,
                                              const InputBlock* inputs, float* sums) {
    const float* before = (tract.is_first ? zeros : sums) + tract.row;
    for (int first = 0; first < tract.groups; first += ternary_groups, before = sums + tract.row) {
      Dots dots[Tokens][tract_vectors];
      WEIR_UNROLL(t, Tokens) {
        WEIR_UNROLL(v, tract_vectors) dots[t][v].start(Ints{});
      }
      WEIR_UNROLL(run, ternary_groups) {
        add_group<Bytes, group_quads>(
            dots, weights, 0, inputs->codes + (first + run) * group_columns, sizeof(InputBlock));
        weights.advance();
      }
      const Factors<Bytes>& factors = weights.factors(first);
      WEIR_UNROLL(v, tract_vectors) {
        Ints start{};
        if constexpr (How.winograd) {
          WEIR_UNROLL(run, ternary_groups) start += weights.factors(first + run).start[v];
        }
        WEIR_UNROLL(t, Tokens) {
          const std::int32_t* starts = inputs[t].starts + (How.winograd ? block_groups : 0);
          const Ints total = dots[t][v].total() + (start + Bytes::splat_word(starts + first));
          const int at = t * panel_rows + v * L::width;
          L::store(sums + tract.row + at,
                   L::fma(L::to_floats(total), factors.step[v] * inputs[t].scales[0],
                          L::load(before + at)));
        }
      }
    }
  }

  template <class Dots, Scaling How, int Tokens, class Weights>
  [[gnu::always_inline]] static void tile(Weights weights, const Tract& tract,
                                          const InputBlock* inputs, float* sums) {
    constexpr int parts = group_columns / How.group;
    constexpr int quads = How.group / quad_columns;
    const float* const before = (tract.is_first ? zeros : sums) + tract.row;
    float* const after = sums + tract.row;
    const auto at = [](int t, int v) { return t * panel_rows + v * L::width; };
    std::conditional_t<How.rotated, Ints, Floats> totals[Tokens][tract_vectors];
    WEIR_UNROLL(t, Tokens) {
      WEIR_UNROLL(v, tract_vectors) {
        if constexpr (How.rotated) totals[t][v] = Ints{};
        if constexpr (!How.rotated) totals[t][v] = L::load(before + at(t, v));
      }
    }
    for (int run = 0, runs = tract.groups; run < runs; ++run, weights.advance()) {
      WEIR_UNROLL(part, parts) {
        // Where the registers are few, they are for the inner sums.
        if constexpr (2 * tract_vectors * Tokens + 6 > L::registers) asm("" : "+m"(totals));
        const int group = run * parts + part;
        Dots dots[Tokens][tract_vectors];
        WEIR_UNROLL(t, Tokens) {
          const std::int32_t* starts = inputs[t].starts + (How.winograd ? block_groups : 0);
          const Ints start = How.started ? Bytes::splat_word(starts + group) : Ints{};
          WEIR_UNROLL(v, tract_vectors)
            dots[t][v].start(How.winograd ? start + weights.factors(group).start[v] : start);
        }
        add_group<Bytes, quads>(dots, weights, part * quads, inputs->codes + group * How.group,
                                sizeof(InputBlock));
        const Factors<Bytes>& factors = weights.factors(group);
        WEIR_UNROLL(t, Tokens) {
          WEIR_UNROLL(v, tract_vectors) {
            auto& total = totals[t][v];
            if constexpr (How.rotated) {
              total = dots[t][v].scale_into(total, factors.multiples[v]);
            } else {
              const Floats step = factors.step[v] * inputs[t].scales[run];
              total = L::fma(L::to_floats(dots[t][v].total()), step, total);
              if constexpr (How.lifted)
                total = L::fma(factors.lift[v], L::splat(inputs[t].sums[group]), total);
            }
          }
        }
      }
    }
    WEIR_UNROLL(v, tract_vectors) {
      WEIR_UNROLL(t, Tokens) {
        if constexpr (How.rotated) {
          const auto* scales = reinterpret_cast<const float*>(tract.block.plain) + tract.row;
          const Floats step = L::load(scales + v * L::width) * inputs[t].scales[0];
          L::store(after + at(t, v),
                   L::fma(L::to_floats(totals[t][v]), step, L::load(before + at(t, v))));
        } else {
          L::store(after + at(t, v), totals[t][v]);
        }
      }
    }
  }
};

}  // namespace weir::cpu
