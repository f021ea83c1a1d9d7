#pragma once

#include "cpu/kernels/feedback.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/rounding.h"

namespace weir::cpu {

/// One instruction set's table, from its lanes and its kernels in which lanes meet.
template <class Lanes, class FloatKernels>
consteval Kernels make_kernels(Isa isa, decltype(Kernels::delta_rule) delta_rule) {
  using L = Lanewise<Lanes>;
  Kernels table{};
  table.isa = isa;
  table.scale = L::scale;
  table.blend = L::blend;
  table.silu_gate = L::silu_gate;
  table.sigmoid_gate = L::sigmoid_gate;
  table.gelu_tanh = L::gelu_tanh;
  table.gelu_erf = L::gelu_erf;
  table.rope = L::rope;
  table.convolve = L::convolve;
  table.delta_gates = L::delta_gates;
  table.to_f16 = L::to_f16;
  table.to_i8 = L::to_i8;
  table.deliver = L::deliver;
  table.sum_of_squares = FloatKernels::sum_of_squares;
  table.dots = FloatKernels::dots;
  table.maximum = FloatKernels::maximum;
  table.exponentiate = FloatKernels::exponentiate;
  table.weigh_codes = FloatKernels::weigh_codes;
  table.multiply_f32 = FloatKernels::template multiply<float>;
  table.multiply_f16 = FloatKernels::template multiply<F16>;
  table.multiply_bf16 = FloatKernels::template multiply<BF16>;
  table.multiply_e4m3 = FloatKernels::template multiply<SmallE4M3>;
  table.delta_rule = delta_rule;
  table.rotate = FloatKernels::rotate;
  table.pack_q8 = Rounding<Lanes, 8>::pack;
  table.pack_q4 = Rounding<Lanes, 4>::pack;
  table.round_group = Feedback<Lanes>::round_group;
  table.read_probe = FloatKernels::read_probe;
  return table;
}

}  // namespace weir::cpu
