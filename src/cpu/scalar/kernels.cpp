// The definition of each kernel's bits, written to be read.

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/kernels/braid.h"
#include "cpu/kernels/table.h"
#include "cpu/scalar/imported_kernels.h"
#include "cpu/scalar/lanes.h"

namespace weir::cpu::scalar {
namespace {

using L = Lanewise<Lanes>;

float fold(std::array<float, virtual_lanes> lanes) {
  for (int half = virtual_lanes / 2; half > 0; half /= 2) {
    for (int j = 0; j < half; ++j) lanes[j] += lanes[j + half];
  }
  return lanes[0];
}

struct FloatKernels {
  static float sum_of_squares(const float* x, int n) {
    std::array<float, virtual_lanes> lanes{};
    for (int i = 0; i < n; ++i) {
      lanes[i % virtual_lanes] = std::fma(x[i], x[i], lanes[i % virtual_lanes]);
    }
    return fold(lanes);
  }

  static float maximum(const float* x, int n) {
    float largest = -INFINITY;
    for (int i = 0; i < n; ++i) largest = std::max(largest, std::isnan(x[i]) ? INFINITY : x[i]);
    return largest + 0.F;  // One zero, whichever sign came first.
  }

  static float exponentiate(const float* x, float shift, float factor, float* out, int n) {
    std::array<float, virtual_lanes> lanes{};
    for (int i = 0; i < n; ++i) {
      out[i] = L::exp((x[i] - shift) * factor);
      lanes[i % virtual_lanes] += out[i];
    }
    return fold(lanes);
  }

  template <class Element>
  static void multiply(const StripProduct<Element>& p) {
    for (int r = 0; r < p.rows; ++r) {
      for (int j = 0; j < p.strips * strip_rows; ++j) {
        const Element* b = p.b + j / strip_rows * p.strip_stride + j % strip_rows;
        float& c = p.c[r * p.c_stride + j];
        float sum = p.keep ? c * p.keep[r] : 0;
        for (int k = 0; k < p.depth; ++k) {
          sum = std::fma(p.a[r * p.a_stride + k], to_float(b[k * strip_rows]), sum);
        }
        c = sum;
      }
    }
  }

  static void delta_rule(const DeltaRun& run) {
    for (int t = 0; t < run.tokens; ++t) {
      const float* before = t == 0 ? run.from : run.to;
      const float* q = run.q + t * run.key_size;
      const float* k = run.k + t * run.key_size;
      for (int j = 0; j < slab_columns; ++j) {
        float& value = run.values[t * run.stride + j];
        float recalled = 0;
        for (int i = 0; i < run.key_size; ++i) {
          recalled = std::fma(before[i * slab_columns + j], k[i], recalled);
        }
        const float update = run.beta[t] * (value - run.decay[t] * recalled);
        value = 0;
        for (int i = 0; i < run.key_size; ++i) {
          const float state = std::fma(k[i], update, run.decay[t] * before[i * slab_columns + j]);
          run.to[i * slab_columns + j] = state;
          value = std::fma(state, q[i], value);
        }
      }
    }
  }

  static void rotate(float* x, int columns) { rotate_block(x, columns); }

  static void read_probe(const std::byte* data, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += line_bytes) asm volatile("" : : "r"(data[at]));
  }
};

struct IntegerKernels {
  static void encode(const float* x, int columns, RotatedBlock& out) {
    out.scale = L::round_to_codes(x, columns, out.codes);
  }

  template <int Bits>
  static int weight_code(const BraidedStrip& strip, int row, int column) {
    const std::byte* line = strip.quad<Bits>(column / group_columns, column % group_columns / 4);
    const std::byte byte = line[row * 4 + column % 4];
    if constexpr (Bits == 8) return static_cast<std::int8_t>(byte);
    return (static_cast<int>(byte) >> (column & 4) & 15) - 8;
  }

  template <int Bits>
  static float add_block(const BraidedStrip& strip, int row, int columns, const RotatedBlock& input,
                         float sum) {
    std::int32_t total = 0;
    for (int c = 0; c < columns; ++c) {
      total += strip.group_scales(c / group_columns)[row] * weight_code<Bits>(strip, row, c) *
               input.codes[c];
    }
    return std::fma(static_cast<float>(total), strip.block_scales()[row] * input.scale, sum);
  }

  template <int Bits>
  static void multiply(const PanelProduct& p) {
    std::fill_n(p.out, p.tokens * panel_rows, 0.F);
    BraidedStrip strip({p.panel, p.strand_bytes});
    for (int block = 0; block * block_columns < p.columns; ++block) {
      const int columns = std::min(block_columns, p.columns - block * block_columns);
      const auto* inputs = reinterpret_cast<const RotatedBlock*>(p.inputs + block * p.block_stride);
      for (int first = 0; first < panel_rows; first += strip_rows) {
        for (int t = 0; t < p.tokens; ++t) {
          float* out = p.out + t * panel_rows + first;
          for (int row = 0; row < strip_rows; ++row) {
            out[row] = add_block<Bits>(strip, row, columns, inputs[t], out[row]);
          }
        }
        strip = strip.next(Bits, columns);
      }
    }
  }

  static void probe(std::int64_t operations) {
    std::int32_t sum = 0;
    for (std::int32_t factor = 0; operations > 0; operations -= 2) {
      asm volatile("" : "+r"(factor), "+r"(sum));
      sum += factor * factor;
    }
  }
};

}  // namespace

constinit const Kernels kernels = make_kernels<Lanes, FloatKernels, IntegerKernels>(
    Isa::scalar, "scalar", ImportedKernels::multiply);

}  // namespace weir::cpu::scalar
