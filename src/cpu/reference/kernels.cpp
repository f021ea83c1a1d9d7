// The definition of each kernel's bits, written to be read.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cpu/kernels/table.h"
#include "cpu/reference/lanes.h"
#include "cpu/reference/product.h"

namespace weir::cpu::reference {
namespace {

using L = Lanewise<Lanes>;

float fold(std::array<float, virtual_lanes> lanes) {
  for (int half = virtual_lanes / 2; half > 0; half /= 2) {
    for (int j = 0; j < half; ++j) lanes[j] += lanes[j + half];
  }
  return lanes[0];
}

struct FloatKernels {
  static float dot(const float* a, const float* b, int n) {
    std::array<float, virtual_lanes> lanes{};
    for (int i = 0; i < n; ++i) {
      lanes[i % virtual_lanes] = std::fma(a[i], b[i], lanes[i % virtual_lanes]);
    }
    return fold(lanes);
  }

  static float sum_of_squares(const float* x, int n) { return dot(x, x, n); }

  static void dots(const float* rows, int count, const float* x, int n, float* out) {
    for (int r = 0; r < count; ++r) out[r] = dot(rows + r * n, x, n);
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

  static float weigh_codes(const CodedWeights& op) {
    std::array<float, virtual_lanes> lanes{};
    for (int page = 0, at = 0; page < op.pages; ++page, at += ops::page_size) {
      float weights[ops::page_size];
      for (int i = 0; i < ops::page_size; ++i) {
        const float weight = L::rough_exp(op.scores[at + i] - op.shift);
        lanes[i % virtual_lanes] += weight;
        weights[i] = weight * op.value_scales[at + i];
      }
      op.page_scales[page * op.stride] = L::to_i8(weights, ops::page_size, op.codes + at);
    }
    return fold(lanes);
  }

  template <class Element>
  static void multiply(const StripProduct<Element>& p) {
    for (int r = 0; r < p.rows; ++r) {
      for (int j = 0; j < p.strips * strip_rows; ++j) {
        const Element* b = p.b + j / strip_rows * p.strip_stride + j % strip_rows;
        float& c = p.c[r * p.c_stride + j];
        float sum = p.add ? c : 0;
        for (int k = 0; k < p.depth; ++k) {
          sum = std::fma(p.a[r * p.a_stride + k], to_float(b[k * strip_rows]), sum);
        }
        c = sum;
      }
    }
  }

  static void rotate(float* x, int columns) { rotate_block(x, columns); }

  static void read_probe(const std::byte* data, std::size_t bytes, int /*streams*/) {
    for (std::size_t at = 0; at < bytes; at += line_bytes) asm volatile("" : : "r"(data[at]));
  }
};

/// One value column of a DeltaRun.
void delta_column(const DeltaRun& run, int column) {
  const float* state = run.from + column;
  for (int t = 0; t < run.tokens; ++t) {
    const DeltaStep& step = run.steps[t];
    const int place = (run.logged + t) % delta_block;
    const int first = run.logged + t - place;
    const auto key = [&](int j) { return run.keys + (first + j) * run.key_size; };
    const auto update = [&](int j) -> float& {
      return run.updates[(first + j) * run.stride + column];
    };
    const auto look = [&](const float* vector, const float* weights, int logged) {
      float sum = 0;
      for (int i = 0; i < run.key_size; ++i)
        sum = std::fma(vector[i], state[i * slab_columns], sum);
      sum *= step.kept;
      for (int j = 0; j < logged; ++j) sum = std::fma(weights[j], update(j), sum);
      return sum;
    };
    update(place) = step.beta * (update(place) - look(key(place), step.recall, place));
    if (run.queries) {
      run.out[t * run.stride + column] = look(run.queries + t * run.key_size, step.read, place + 1);
    }
    if (place + 1 < delta_block) continue;
    for (int i = 0; i < run.key_size; ++i) {
      float sum = step.kept * state[i * slab_columns];
      for (int j = 0; j < delta_block; ++j)
        sum = std::fma(key(j)[i], update(j) * step.decays[j], sum);
      run.to[i * slab_columns + column] = sum;
    }
    state = run.to + column;
  }
}

void delta_rule(const DeltaRun& run) {
  for (int column = 0; column < slab_columns; ++column) delta_column(run, column);
}

void encode(const InputCoding& coding, const float* x, InputBlock& out) {
  constexpr int columns = block_columns;
  const int span = coding.kind == InputCoding::grouped ? group_columns : columns;
  for (int first = 0; first < columns; first += span) {
    const float scale = L::round_to_codes(x + first, span, coding.limit, out.codes + first);
    std::fill_n(out.scales + first / group_columns, span / group_columns, scale);
  }
  for (int first = 0; first < columns; first += coding.group) {
    const int sum = std::accumulate(out.codes + first, out.codes + first + coding.group, 0);
    out.sums[first / coding.group] = out.scales[first / group_columns] * static_cast<float>(sum);
  }
}

void multiply_codes(const CodeFormat& format, const PanelProduct& p) {
  std::fill_n(p.sums, p.tokens * panel_rows, 0.F);
  const Strands strands(forms::all[format.form].bits);
  for (int index = 0; index * block_columns < p.columns; ++index) {
    const Panel block{p.panel.plain + index * format.map.bytes,
                      strands.locate(p.panel, index * block_groups, 0), p.panel.distance,
                      p.panel.step};
    const int columns = std::min(block_columns, p.columns - index * block_columns);
    const auto* inputs = reinterpret_cast<const InputBlock*>(p.inputs + index * p.block_stride);
    for (int row = 0; row < panel_rows; ++row) {
      BlockRow{format, block, row}.add_to(p.sums, columns, inputs, p.tokens);
    }
  }
  L::deliver(p, 0, p.tokens);
}

/// c[r][j] = finish(the exact sum, r, j, c[r][j] or 0).
template <class Finish>
void multiply_bytes(const StripProduct<std::int8_t, std::int8_t>& p, const Finish& finish) {
  for (int r = 0; r < p.rows; ++r) {
    for (int j = 0; j < p.strips * strip_rows; ++j) {
      const std::int8_t* b = p.b + j / strip_rows * p.strip_stride + j % strip_rows * quad_columns;
      int sum = 0;
      for (int k = 0; k < p.depth; ++k) {
        sum += p.a[r * p.a_stride + k] * b[k / quad_columns * line_bytes + k % quad_columns];
      }
      float& c = p.c[r * p.c_stride + j];
      c = finish(static_cast<float>(sum), r, j, p.add ? c : 0);
    }
  }
}

void score_codes(const CodeScores& op) {
  multiply_bytes(op.product, [&](float sum, int r, int j, float) {
    return sum * op.column_scales[j] * op.row_scales[r];
  });
}

void blend_codes(const CodeBlend& op) {
  multiply_bytes(op.product, [&](float sum, int r, int, float c) {
    return std::fma(sum, op.row_scales[r], c);
  });
}

void int8_probe(std::int64_t operations) {
  std::int32_t sum = 0;
  for (std::int32_t factor = 0; operations > 0; operations -= 2) {
    asm volatile("" : "+r"(factor), "+r"(sum));
    sum += factor * factor;
  }
}

}  // namespace

constinit const Kernels kernels = make_kernels<Lanes, FloatKernels>(Isa::scalar, delta_rule);
constinit const ByteKernels plain = {"scalar",    encode,      multiply_codes,
                                     score_codes, blend_codes, int8_probe};

}  // namespace weir::cpu::reference
