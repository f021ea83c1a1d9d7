// The inner loops, once for each instruction set. The comments here and the code in cpu/scalar/
// define the bits; every other set gives the same ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/half.h"
#include "cpu/kernels/imported_layouts.h"
#include "cpu/kernels/layouts.h"
#include "weir/options.h"

namespace weir::cpu {

/// A sum over a vector puts element i in lane i % 16, then folds lane j + 8 onto lane j, then j +
/// 4, j + 2 and j + 1.
constexpr int virtual_lanes = 16;

/// c[r][j] = c[r][j] · keep[r] (or 0), then one fused multiply-add of a[r][k] · b[k][j] for each k
/// in order. `b` is in strips of 16 columns, [strip][k][16], and `c` has whole strips.
template <class Element>
struct StripProduct {
  const float* a;
  std::size_t a_stride;
  int rows;
  int depth;
  const Element* b;
  std::size_t strip_stride;
  int strips;
  float* c;
  std::size_t c_stride;
  const float* keep;  ///< Null starts from zero.
};

/// As many tokens' sums as stay in the L1 cache beside a block of weights.
constexpr int max_panel_tokens = 144;

/// out[token][32] = one panel of weights · that token's encoded inputs.
struct PanelProduct {
  const std::byte* panel;
  int columns;               ///< As padded.
  const std::byte* inputs;   ///< [block][token]
  std::size_t block_stride;  ///< Bytes from a token's block to its next.
  int tokens;
  float* out;
  std::size_t strand_bytes = 0;  ///< From one strand to the next, if the panel is braided.
};

constexpr int slab_columns = 32;

/// The delta rule on 32 value columns of one head, which stay in the L1 cache for all the tokens.
/// The sums run over the key dimension in order, as fused multiply-adds.
struct DeltaRun {
  const float* from;  ///< [key_size][32]
  float* to;          ///< May be `from`.
  int key_size;
  int tokens;
  const float* q;      ///< [tokens][key_size]
  const float* k;      ///< [tokens][key_size]
  const float* decay;  ///< [tokens]
  const float* beta;   ///< [tokens]
  float* values;       ///< [tokens][stride]: v on entry, and Sᵀq on return.
  std::size_t stride;
};

/// Rounds one group of 32 columns of 16 rows, from its last column to its first, feeding each error
/// back into the columns still to come. It tries a step for each place, and keeps the best.
struct GroupRounding {
  const float* weights;  ///< [32][16]
  const float* targets;  ///< [32][stride]: the weights, plus the feedback from later groups.
  std::size_t stride;
  const float* coupling;      ///< [32][32]: how much of column k's error goes to column j < k.
  const float* importance;    ///< [32]: the weight in the loss of missing a target.
  const float* block_scales;  ///< [16]
  const float* places;        ///< Codes for the extreme target.
  int place_count;
  float lowest;  ///< Of the codes.
  float highest;
  std::int8_t* codes;         ///< [32][16]
  std::int8_t* group_scales;  ///< [16]
  float* errors;              ///< [32][16]: each weight less its rounded value.
};

/// An output may be one of the inputs, unless it says otherwise.
struct Kernels {
  Isa isa;
  const char* name;  ///< "avx2", or with a variant's products, "avx2-vnni".

  /// out = x · factor ⊙ weights; the weights may be null.
  void (*scale)(const float* x, float factor, const float* weights, float* out, int n);
  /// out = fma(x, factor, y · y_factor).
  void (*blend)(const float* x, float factor, const float* y, float y_factor, float* out, int n);
  /// out = silu(gate) ⊙ x, and out = sigmoid(gate) ⊙ x.
  void (*silu_gate)(const float* gate, const float* x, float* out, int n);
  void (*sigmoid_gate)(const float* gate, const float* x, float* out, int n);
  /// x ← gelu(x), in the two forms of ops::Activation.
  void (*gelu_tanh)(float* x, int n);
  void (*gelu_erf)(float* x, int n);
  /// Turns each (x[i], x[i + n]) by the angle with cosine turn[i] and sine turn[i + n].
  void (*rope)(const float* turn, float* x, int n);
  /// out = silu(Σ_j weights[j · stride] ⊙ rows[j]), over four taps.
  void (*convolve)(const float* const* rows, const float* weights, std::size_t stride, float* out,
                   int n);
  /// a ← exp(decay · softplus(a + dt_bias)), and b ← sigmoid(b).
  void (*delta_gates)(float decay, float dt_bias, float* a, float* b, int n);
  void (*to_f16)(const float* x, F16* out, int n);
  /// Rounds a multiple of 16 values to codes of x · (127 / max|x|). Returns the codes' scale.
  float (*to_i8)(const float* x, int n, std::int8_t* codes);

  float (*sum_of_squares)(const float* x, int n);
  /// The largest of x, where a NaN counts as plus infinity.
  float (*maximum)(const float* x, int n);
  /// out = exp((x - shift) · factor). Returns its sum.
  float (*exponentiate)(const float* x, float shift, float factor, float* out, int n);

  void (*multiply_f32)(const StripProduct<float>&);
  void (*multiply_f16)(const StripProduct<F16>&);
  void (*multiply_bf16)(const StripProduct<BF16>&);
  void (*multiply_e4m3)(const StripProduct<SmallE4M3>&);
  void (*multiply_i8)(const StripProduct<std::int8_t>&);
  void (*delta_rule)(const DeltaRun&);

  /// As rotate_block.
  void (*rotate)(float* x, int columns);
  /// Rounds a rotated block to codes of x · (127 / max|x|).
  void (*encode_rotated)(const float* x, int columns, RotatedBlock& out);
  /// Rounds one strip of one block, given as [column][16] rotated weights.
  void (*pack_q8)(const float* weights, int columns, std::byte* strip);
  void (*pack_q4)(const float* weights, int columns, std::byte* strip);
  void (*round_group)(const GroupRounding&);
  void (*multiply_q8)(const PanelProduct&);
  void (*multiply_q4)(const PanelProduct&);

  /// Rounds each 32 columns of a block to codes of x · (127 / max|x|).
  void (*encode_grouped)(const float* x, int columns, GroupedBlock& out);
  void (*multiply_imported)(const ImportedFormat&, const PanelProduct&);

  /// For measuring the hardware: reads `bytes`, or does `operations` at 8 bits, as fast as it can.
  void (*read_probe)(const std::byte* data, std::size_t bytes);
  void (*int8_probe)(std::int64_t operations);

  void multiply(const StripProduct<float>& product) const { multiply_f32(product); }
  void multiply(const StripProduct<F16>& product) const { multiply_f16(product); }
  void multiply(const StripProduct<BF16>& product) const { multiply_bf16(product); }
  void multiply(const StripProduct<std::int8_t>& product) const { multiply_i8(product); }
};

/// The 8-bit products of an extension, to take the place of its instruction set's own.
struct Variant {
  const char* name;
  decltype(Kernels::encode_rotated) encode_rotated;
  decltype(Kernels::multiply_q8) multiply_q8;
  decltype(Kernels::multiply_q4) multiply_q4;
  decltype(Kernels::multiply_imported) multiply_imported;
  decltype(Kernels::int8_probe) int8_probe;
};

Kernels with_variant(Kernels kernels, const Variant& variant);

/// Every table that this processor can run, from the scalar one to the fastest.
std::span<const Kernels> runnable_kernels();

/// The fastest table of one instruction set, or of all. Throws if this processor runs none.
const Kernels& kernels_for(Isa isa);

namespace scalar {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
extern const Variant vnni;
void multiply_imported(const ImportedFormat& format, const PanelProduct& product);
}  // namespace avx2
namespace avx512 {
extern const Kernels kernels;
void multiply_imported(const ImportedFormat& format, const PanelProduct& product);
}  // namespace avx512
namespace neon {
extern const Kernels kernels;
extern const Variant dotprod;
extern const Variant i8mm;
void multiply_imported(const ImportedFormat& format, const PanelProduct& product);
}  // namespace neon

}  // namespace weir::cpu
