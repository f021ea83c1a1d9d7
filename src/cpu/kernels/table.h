#pragma once

#include "cpu/kernels/feedback.h"
#include "cpu/kernels/grouped_inputs.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/rounding.h"

namespace weir::cpu {

/// One instruction set's table, from its lanes, and its kernels for each kind of weights.
template <class Lanes, class FloatKernels, class IntegerKernels>
consteval Kernels make_kernels(Isa isa, const char* name,
                               decltype(Kernels::multiply_imported) multiply_imported) {
  using L = Lanewise<Lanes>;
  return {
      .isa = isa,
      .name = name,
      .scale = L::scale,
      .blend = L::blend,
      .silu_gate = L::silu_gate,
      .sigmoid_gate = L::sigmoid_gate,
      .gelu_tanh = L::gelu_tanh,
      .gelu_erf = L::gelu_erf,
      .rope = L::rope,
      .convolve = L::convolve,
      .delta_gates = L::delta_gates,
      .to_f16 = L::to_f16,
      .to_i8 = L::round_to_codes,
      .sum_of_squares = FloatKernels::sum_of_squares,
      .maximum = FloatKernels::maximum,
      .exponentiate = FloatKernels::exponentiate,
      .multiply_f32 = FloatKernels::template multiply<float>,
      .multiply_f16 = FloatKernels::template multiply<F16>,
      .multiply_bf16 = FloatKernels::template multiply<BF16>,
      .multiply_e4m3 = FloatKernels::template multiply<SmallE4M3>,
      .multiply_i8 = FloatKernels::template multiply<std::int8_t>,
      .delta_rule = FloatKernels::delta_rule,
      .rotate = FloatKernels::rotate,
      .encode_rotated = IntegerKernels::encode,
      .pack_q8 = Rounding<Lanes, 8>::pack,
      .pack_q4 = Rounding<Lanes, 4>::pack,
      .round_group = Feedback<Lanes>::round_group,
      .multiply_q8 = IntegerKernels::template multiply<8>,
      .multiply_q4 = IntegerKernels::template multiply<4>,
      .encode_grouped = encode_grouped<Lanes>,
      .multiply_imported = multiply_imported,
      .read_probe = FloatKernels::read_probe,
      .int8_probe = IntegerKernels::probe,
  };
}

}  // namespace weir::cpu
