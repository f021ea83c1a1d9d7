// The inner loops, once for each instruction set. The comments here and the code in cpu/reference/
// define the bits; every other set gives the same ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/half.h"
#include "cpu/formats/codes.h"
#include "cpu/formats/inputs.h"
#include "ops/batch.h"
#include "weir/options.h"

namespace weir::cpu {

/// A sum over a vector puts element i in lane i % 16, then folds lane j + 8 onto lane j, then j +
/// 4, j + 2 and j + 1.
constexpr int virtual_lanes = 16;

/// c[r][j] (+)= Σ_k a[r][k] · b[k][j], where `b` is in strips of 16 columns and `c` has whole ones.
///
/// With floats in `a`, a strip is [k][16], and each k in order is one fused multiply-add. With
/// bytes, it is [k / 4][16][4], the depth is a multiple of 16, and the sum is exact until it is
/// scaled.
template <class Element, class Factor = float>
struct StripProduct {
  const Factor* a;
  std::size_t a_stride;
  int rows;
  int depth;
  const Element* b;
  std::size_t strip_stride;
  int strips;
  float* c;
  std::size_t c_stride;
  bool add = false;
  const Element* next = nullptr;  ///< The `b` of the next product, unless it follows this one.
};

/// c = (float(sum) · column scale) · row scale, for codes in -127..127.
struct CodeScores {
  StripProduct<std::int8_t, std::int8_t> product;
  const std::int32_t* row_sums;  ///< Of each row's codes.
  const float* row_scales;
  const float* column_scales;
};

/// c = fma(float(sum), row scale, c or 0), where the codes of `a` are in 0..127.
struct CodeBlend {
  StripProduct<std::int8_t, std::int8_t> product;
  const float* row_scales;
};

constexpr int span_pages = 8;  ///< The most that one softmax covers.

/// One query's softmax over whole pages, as codes for CodeBlend. A weight is a rough
/// exp(score - shift), and each page of weights times their values' scales is rounded to 0..127.
struct CodedWeights {
  const float* scores;
  float shift;
  const float* value_scales;
  int pages;
  std::int8_t* codes;
  float* page_scales;  ///< [pages][stride]
  std::size_t stride;
};

/// The most tokens that meet a panel at once.
constexpr int max_panel_tokens = 264;

/// out[token] (+)= sums[token], times silu(gates[token]) if there are any.
struct Delivery {
  float* out = nullptr;  ///< Null leaves the sums where they are.
  std::size_t stride = 0;
  int rows = panel_rows;
  bool add = false;
  const float* gates = nullptr;  ///< [token][32]
};

/// sums[token][32] = one panel of weights · that token's encoded inputs, and then their delivery.
struct PanelProduct {
  Panel panel;
  int columns;               ///< As padded.
  const std::byte* inputs;   ///< [block][token]
  std::size_t block_stride;  ///< Bytes from a token's block to its next.
  int tokens;
  float* sums;
  Delivery delivery;
};

constexpr int slab_columns = 32;

/// The delta rule writes its state S once in this many tokens, counted from a sequence's first.
/// Until then they wait in a log, as their keys k and updates u.
constexpr int delta_block = 8;

/// For the token at place i of its block, where D(j) is the product of the decays of places j + 1
/// to i, and G that of places 0 to i:
///
///   u = beta · (v - (G · Sᵀk + Σ_{j < i} recall[j] · u_j))
///   out = G · Sᵀq + Σ_{j ≤ i} read[j] · u_j
///   S ← G · S + Σ_j k_j (D(j) · u_j)ᵀ                             at the last place
///
/// Every sum runs in order, as fused multiply-adds.
struct DeltaStep {
  float beta;
  float kept;                 ///< G
  float decays[delta_block];  ///< D(j)
  float recall[delta_block];  ///< D(j) · (k_j · k)
  float read[delta_block];    ///< D(j) · (k_j · q)
};

/// The delta rule on 32 value columns of one head, which stay in the L1 cache for all the tokens.
struct DeltaRun {
  const float* from;  ///< [key_size][32]
  float* to;          ///< Written only if a block ends. May be `from`.
  int key_size;
  int logged;  ///< Earlier tokens of the first block.
  int tokens;
  const DeltaStep* steps;  ///< [tokens]
  const float* keys;       ///< [logged + tokens][key_size]
  const float* queries;    ///< [tokens][key_size], or null if no `out` is wanted.
  float* updates;          ///< [logged + tokens][stride]: a new token's v on entry.
  float* out;              ///< [tokens][stride]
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

/// The kernels that multiply bytes, which an extension of an instruction set replaces.
struct ByteKernels {
  const char* name;  ///< "avx2", or with an extension, "avx2-vnni".

  /// Rounds a whole block, already rotated if it is to be, to codes of x · (limit / max|x|).
  void (*encode)(const InputCoding&, const float* x, InputBlock& out);
  void (*multiply_codes)(const CodeFormat&, const PanelProduct&);
  void (*score_codes)(const CodeScores&);
  void (*blend_codes)(const CodeBlend&);
  /// For measuring the hardware: does `operations` at 8 bits, as fast as it can.
  void (*int8_probe)(std::int64_t operations);
};

/// An output may be one of the inputs, unless it says otherwise.
struct Kernels : ByteKernels {
  Isa isa;
  bool braids;  ///< As Panel has it.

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
  void (*deliver)(const PanelProduct&, int first_token, int tokens);

  float (*sum_of_squares)(const float* x, int n);
  /// out[r] = x · the rth of `count` rows of n.
  void (*dots)(const float* rows, int count, const float* x, int n, float* out);
  /// The largest of x, where a NaN counts as plus infinity.
  float (*maximum)(const float* x, int n);
  /// out = exp((x - shift) · factor). Returns its sum.
  float (*exponentiate)(const float* x, float shift, float factor, float* out, int n);
  /// Returns the sum of the weights, before they are scaled and rounded.
  float (*weigh_codes)(const CodedWeights&);

  void (*multiply_f32)(const StripProduct<float>&);
  void (*multiply_f16)(const StripProduct<F16>&);
  void (*multiply_bf16)(const StripProduct<BF16>&);
  void (*multiply_e4m3)(const StripProduct<SmallE4M3>&);
  void (*delta_rule)(const DeltaRun&);

  /// As rotate_block.
  void (*rotate)(float* x, int columns);
  /// Rounds one strip of one block, given as [column][16] rotated weights.
  void (*pack_q8)(const float* weights, int columns, std::byte* strip);
  void (*pack_q4)(const float* weights, int columns, std::byte* strip);
  void (*round_group)(const GroupRounding&);

  /// For measuring the hardware: reads `bytes` as so many streams, as fast as it can.
  void (*read_probe)(const std::byte* data, std::size_t bytes, int streams);

  void multiply(const StripProduct<float>& product) const { multiply_f32(product); }
  void multiply(const StripProduct<F16>& product) const { multiply_f16(product); }
  void multiply(const StripProduct<BF16>& product) const { multiply_bf16(product); }
};

/// An instruction set's table, which is built without its products of bytes, with these.
Kernels with_bytes(Kernels kernels, const ByteKernels& bytes);

/// Every table that this processor can run, from the scalar one to the fastest.
std::span<const Kernels> runnable_kernels();

/// The fastest table of one instruction set, or of all. Throws if this processor runs none. Without
/// `extensions`, it is the table that every processor with that set runs.
const Kernels& kernels_for(Isa isa, bool extensions = true);

namespace reference {
extern const Kernels kernels;
extern const ByteKernels plain;
}  // namespace reference
namespace avx2 {
extern const Kernels kernels;
extern const ByteKernels plain, vnni;
}  // namespace avx2
namespace avx512 {
extern const Kernels kernels;
extern const ByteKernels plain, winograd;
}  // namespace avx512
namespace neon {
extern const Kernels kernels;
extern const ByteKernels plain, dotprod, i8mm;
}  // namespace neon

}  // namespace weir::cpu
