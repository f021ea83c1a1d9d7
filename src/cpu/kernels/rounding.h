// Rounds rotated weights to q8 and q4. Lanes are rows, so this too is one source for every set.
#pragma once

#include "cpu/formats/panel.h"
#include "cpu/kernels/lanewise.h"

namespace weir::cpu {

template <class Lanes, int Bits>
class Rounding {
 public:
  /// `weights` is [column][16].
  static void pack(const float* weights, int columns, std::byte* strip) {
    for (int row = 0; row < strip_rows; row += L::width)
      pack_rows(weights + row, columns, strip, row);
  }

 private:
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;

  static constexpr float lowest = Bits == 4 ? -8 : -127;
  static constexpr float highest = Bits == 4 ? 7 : 127;
  static constexpr int word_columns = 32 / Bits;

  static Floats column(const float* weights, int index) {
    return L::load(weights + index * strip_rows);
  }
  static Floats clamp(Floats x) { return L::clamp(x, lowest, highest); }

  /// The step between codes that suits one group.
  static Floats choose_step(const float* group) {
    Floats high = L::splat(0);
    Floats low = L::splat(0);
    Floats poison = L::splat(0);  // A NaN or an infinity must reach the scale, and so the output.
    for (int i = 0; i < group_columns; ++i) {
      high = L::max(high, column(group, i));
      low = L::min(low, column(group, i));
      poison = L::fma(column(group, i), L::splat(0), poison);
    }
    const Floats extreme = high > -low ? high : low;
    if constexpr (Bits == 8) return L::abs(extreme) / highest + poison;

    // The extreme weight goes to the negative end, which has one more code. Try it at several
    // places near that end, fit a step to each set of codes by least squares, and keep the best
    // fit.
    Floats best_step = L::splat(0);
    Floats best_fit = L::splat(0);
    for (int place = 0; place < 7; ++place) {
      const Floats factor = L::inverse(extreme) * (-7.0F - 0.35F * place);
      Floats cross = L::splat(0);
      Floats squares = L::splat(0);
      for (int i = 0; i < group_columns; ++i) {
        const Floats code = L::round(clamp(column(group, i) * factor));
        cross = L::fma(code, column(group, i), cross);
        squares = L::fma(code, code, squares);
      }
      const Floats step = cross * L::inverse(squares);
      best_step = step * cross > best_fit ? step : best_step;
      best_fit = L::max(step * cross, best_fit);
    }
    return best_step + poison;
  }

  /// The codes of four columns at 8 bits, or of eight at 4 bits, as each row's four bytes.
  static Ints encode_word(const float* weights, Floats factor) {
    Ints word{};
#pragma GCC unroll 8
    for (int i = 0; i < word_columns; ++i) {
      const Ints code = L::round_to_ints(clamp(column(weights, i) * factor));
      word |= (Bits == 4 ? code + 8 : code & 0xFF) << (i % 4 * 8 + i / 4 * 4);
    }
    return word;
  }

  static void pack_rows(const float* weights, int columns, std::byte* strip, int row) {
    const int groups = columns / group_columns;
    Floats steps[block_groups];
    Ints largest{};  // As bits, which rank a NaN above every number.
    for (int g = 0; g < groups; ++g) {
      steps[g] = choose_step(weights + g * group_columns * strip_rows);
      const Ints size = L::bits_of(L::abs(steps[g]));
      largest = size > largest ? size : largest;
    }
    const Floats scale = L::from_bits(largest) / 127.F;
    auto& scales = *reinterpret_cast<StripScales*>(strip);
    L::store(scales.block + row, scale);

    std::byte* codes = strip + sizeof(StripScales) + row * 4;
    for (int g = 0; g < groups; ++g) {
      // At 8 bits round the step up, since clipping would cost more than a coarser step.
      const Floats ideal = steps[g] * L::inverse(scale) + (Bits == 8 ? 0.49F : 0.F);
      const Floats multiple = L::round(L::clamp(ideal, -127, 127));
      L::store(scales.group[g] + row, L::round_to_ints(multiple));
      const Floats factor = L::inverse(multiple * scale);
      for (int i = 0; i < group_columns; i += word_columns, codes += line_bytes) {
        const Ints word = encode_word(weights + (g * group_columns + i) * strip_rows, factor);
        __builtin_memcpy(codes, &word, sizeof word);
      }
    }
  }
};

}  // namespace weir::cpu
