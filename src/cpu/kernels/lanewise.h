// Kernels in which no lane sees another. One source serves every instruction set, the scalar one
// included, so their bits are equal by construction.
//
// A `Lanes` type has a `width`, types `Floats` and `Ints` of that many lanes with the usual
// operators, and splat, fma, load and store. Its max(a, b) and min(a, b) give `b` if either is a
// NaN.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/half.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {

template <class Lanes>
struct Lanewise : Lanes {
  using Floats = typename Lanes::Floats;
  using Ints = typename Lanes::Ints;
  using Lanes::fma;
  using Lanes::load;
  using Lanes::max;
  using Lanes::min;
  using Lanes::splat;
  using Lanes::store;
  using Lanes::width;

  static Ints bits_of(Floats x) { return __builtin_bit_cast(Ints, x); }
  static Floats from_bits(Ints x) { return __builtin_bit_cast(Floats, x); }
  static Floats abs(Floats x) { return from_bits(bits_of(x) & 0x7FFFFFFF); }

  static Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

  static Floats clamp(Floats x, float low, float high) {
    return min(max(x, splat(low)), splat(high));
  }

  /// 1 / x, but 0 for next to nothing.
  static Floats inverse(Floats x) { return abs(x) > 1e-30F ? 1.F / x : splat(0); }

  /// Adding this to a number below 2^22 rounds it to a whole one, ties to even, in the low bits.
  static constexpr float rounder = 0x1.8p23F;
  static Floats round(Floats x) { return (x + rounder) - rounder; }
  static Ints round_to_ints(Floats x) { return (bits_of(x + rounder) & 0x7FFFFF) - 0x400000; }

  /// Within 1.5 units in the last place. It is 0 below -87, and stops growing at 88.
  [[gnu::always_inline]] static Floats exp(Floats x) {
    const Floats clamped = max(splat(-87), min(splat(88), x));
    const Floats shifted = fma(clamped, splat(1.44269504F), splat(rounder));
    const Floats n = shifted - rounder;
    const Floats r = fma(n, splat(-1.42860677e-6F), fma(n, splat(-0.693145752F), clamped));
    Floats sum = fma(splat(1.F / 5040), r, splat(1.F / 720));
    sum = fma(fma(sum, r, splat(1.F / 120)), r, splat(1.F / 24));
    sum = fma(fma(sum, r, splat(1.F / 6)), r, splat(0.5F));
    sum = fma(fma(sum, r, splat(1)), r, splat(1));
    const Floats power = from_bits(((bits_of(shifted) + 127) & 0xFF) << 23);
    return x < -87.F ? splat(0) : sum * power;
  }

  /// For x up to 0 and a result that is rounded to a byte: within 0.011%, and 0 below -88.
  [[gnu::always_inline]] static Floats rough_exp(Floats x) {
    const Floats power = max(splat(-127), x * 1.44269504F);
    const Floats shifted = power + (rounder + 127);
    const Floats r = power - (shifted - (rounder + 127));
    const Floats sum = fma(fma(splat(0.0550089F), r, splat(0.242211F)), r, splat(0.693283F));
    return fma(sum, r, splat(1)) * from_bits(bits_of(shifted) << 23);
  }

  [[gnu::always_inline]] static Floats sigmoid(Floats x) { return 1.F / (1.F + exp(-x)); }
  [[gnu::always_inline]] static Floats silu(Floats x) { return x / (1.F + exp(-x)); }

  /// max(x, 0) + log(1 + y) with y = exp(-|x|), by the series of 2 atanh(y / (2 + y)).
  static Floats softplus(Floats x) {
    const Floats y = exp(-abs(x));
    const Floats s = y / (2.F + y);
    Floats sum = splat(0);
    for (int term = 15; term > 0; term -= 2) sum = fma(sum, s * s, splat(2.F / term));
    return fma(sum, s, max(splat(0), x));
  }

  /// A whole vector at some index of any array.
  struct Whole {
    int index;
    Floats operator()(const float* array, float /*filler*/ = 0) const {
      return load(array + index);
    }
    template <class T>
    void put(T* array, Floats value) const {
      store(array + index, value);
    }
  };

  /// The last `count` elements of an array, fewer than a vector holds.
  struct Part {
    int index;
    int count;
    Floats operator()(const float* array, float filler = 0) const {
      float lanes[width];
      for (int i = 0; i < width; ++i) lanes[i] = i < count ? array[index + i] : filler;
      return load(lanes);
    }
    template <class T>
    void put(T* array, Floats value) const {
      T lanes[width];
      store(lanes, value);
      for (int i = 0; i < count; ++i) array[index + i] = lanes[i];
    }
  };

  /// Calls step(at) along arrays of n, where at(array) loads and at.put(array, value) stores.
  template <class Step>
  [[gnu::always_inline]] static void sweep(int n, const Step& step, int i = 0) {
    for (; i + width <= n; i += width) step(Whole{i});
    if (width > 1 && i < n) step(Part{i, n - i});
  }

  /// out = value(at), for a value that is one long chain of steps. Several vectors are worked out
  /// before any is stored, so that the compiler can interleave their chains.
  template <int Chains = (width == 1    ? 1
                          : width == 16 ? 8
                                        : 4),
            class Value>
  [[gnu::always_inline]] static void map(int n, float* out, const Value& value, int i = 0) {
    for (; i + Chains * width <= n; i += Chains * width) {
      Floats values[Chains];
      WEIR_UNROLL(v, Chains) values[v] = value(Whole{i + v * width});
      WEIR_UNROLL(v, Chains) store(out + i + v * width, values[v]);
    }
    if constexpr (Chains > 4) return map<Chains / 2>(n, out, value, i);
    sweep(
        n, [&](auto at) { at.put(out, value(at)); }, i);
  }

  static void scale(const float* x, float factor, const float* weights, float* out, int n) {
    if (weights) {
      sweep(n, [=](auto at) { at.put(out, at(x) * factor * at(weights)); });
    } else {
      sweep(n, [=](auto at) { at.put(out, at(x) * factor); });
    }
  }

  static void blend(const float* x, float factor, const float* y, float y_factor, float* out,
                    int n) {
    sweep(n, [=](auto at) { at.put(out, fma(at(x), splat(factor), at(y) * y_factor)); });
  }

  [[gnu::noinline, gnu::flatten]] static void silu_gate(const float* gate, const float* x,
                                                        float* out, int n) {
    map(n, out, [=](auto at) { return silu(at(gate)) * at(x); });
  }

  [[gnu::flatten]] static void sigmoid_gate(const float* gate, const float* x, float* out, int n) {
    map(n, out, [=](auto at) { return sigmoid(at(gate)) * at(x); });
  }

  /// (1 + tanh(u)) / 2 is sigmoid(2u).
  [[gnu::flatten]] static void gelu_tanh(float* x, int n) {
    map(n, x, [=](auto at) {
      const Floats value = at(x);
      const Floats slope = fma(value * value, splat(0.0713548163F), splat(1.59576912F));
      return value / (1.F + exp(-value * slope));
    });
  }

  /// The normal distribution's tail is Abramowitz and Stegun's 26.2.17, good to 7.5e-8.
  static void gelu_erf(float* x, int n) {
    sweep(n, [=](auto at) {
      const Floats value = at(x);
      const Floats t = 1.F / fma(abs(value), splat(0.2316419F), splat(1));
      Floats sum = fma(splat(1.330274429F), t, splat(-1.821255978F));
      sum = fma(fma(sum, t, splat(1.781477937F)), t, splat(-0.356563782F));
      sum = fma(sum, t, splat(0.319381530F));
      const Floats tail = sum * t * 0.398942280F * exp(value * value * -0.5F);
      at.put(x, value * (value > 0.F ? 1.F - tail : tail));
    });
  }

  static void rope(const float* turn, float* x, int n) {
    sweep(n, [=](auto at) {
      const Floats cos = at(turn);
      const Floats sin = at(turn + n);
      const Floats first = at(x);
      const Floats second = at(x + n);
      at.put(x, first * cos - second * sin);
      at.put(x + n, second * cos + first * sin);
    });
  }

  [[gnu::flatten]] static void convolve(const float* const* rows, const float* weights,
                                        std::size_t stride, float* out, int n) {
    map(n, out, [=, r0 = rows[0], r1 = rows[1], r2 = rows[2], r3 = rows[3]](auto at) {
      Floats sum = at(weights) * at(r0);
      sum = fma(at(weights + stride), at(r1), sum);
      sum = fma(at(weights + 2 * stride), at(r2), sum);
      return silu(fma(at(weights + 3 * stride), at(r3), sum));
    });
  }

  static void delta_gates(float decay, float dt_bias, float* a, float* b, int n) {
    sweep(n, [=](auto at) {
      at.put(a, exp(decay * softplus(at(a) + dt_bias)));
      at.put(b, sigmoid(at(b)));
    });
  }

  /// Each lane's largest magnitude, and at least 1e-30. As bits, which rank a NaN above every
  /// number.
  [[gnu::always_inline]] static Ints largest_sizes(const float* x, int n) {
    Ints lanes = bits_of(splat(1e-30F));
    for (int i = 0; i < n; i += width) {
      const Ints size = bits_of(abs(load(x + i)));
      lanes = size > lanes ? size : lanes;
    }
    return lanes;
  }

  /// Rounds to codes of at most `limit`, and returns their scale. A NaN or an infinity makes that
  /// one too.
  static float round_to_codes(const float* x, int n, float limit, std::int8_t* codes) {
    const Ints lanes = largest_sizes(x, n);
    std::int32_t sizes[width];
    __builtin_memcpy(sizes, &lanes, sizeof lanes);
    std::int32_t bits = 0;
    for (const std::int32_t size : sizes) bits = size > bits ? size : bits;
    const auto largest = __builtin_bit_cast(float, bits);
    const float factor = limit / largest;
    for (int i = 0; i < n; i += width) store(codes + i, round_to_ints(load(x + i) * factor));
    return largest / limit;
  }

  static float to_i8(const float* x, int n, std::int8_t* codes) {
    return round_to_codes(x, n, 127, codes);
  }

  [[gnu::noinline, gnu::flatten]] static void deliver(const PanelProduct& p, int first,
                                                      int tokens) {
    const Delivery to = p.delivery;
    if (!to.out) return;
    float* sums = p.sums + first * panel_rows;
    if (to.gates) silu_gate(to.gates + first * panel_rows, sums, sums, tokens * panel_rows);
    for (int t = first; t < first + tokens; ++t, sums += panel_rows) {
      float* out = to.out + t * to.stride;
      sweep(to.rows, [=](auto at) { at.put(out, to.add ? at(out) + at(sums) : at(sums)); });
    }
  }

  static void to_f16(const float* x, F16* out, int n) {
    sweep(n, [=](auto at) { at.put(out, at(x)); });
  }
};

}  // namespace weir::cpu
