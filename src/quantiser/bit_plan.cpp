#include "quantiser/bit_plan.h"

#include <algorithm>
#include <vector>

#include "checkpoint/drafter.h"
#include "weights/rotated_source.h"

namespace weir::quantiser {
namespace {

using checkpoint::Role;
using checkpoint::TensorSpec;

/// Lower is more in need of 8 bits, for its size. An error in the head reaches the logits directly,
/// and one in a shared KV head reaches every query of its group at every later position.
int rank(const TensorSpec& tensor, const checkpoint::Config& config) {
  const int last = static_cast<int>(config.layers.size()) - 1;
  const bool is_outer_layer = std::min(tensor.layer, last - tensor.layer) < std::max(1, last / 8);
  const auto is = [&](std::string_view name) { return tensor.name.ends_with(name); };
  if (tensor.role == Role::expert) return 9;
  if (tensor.role == Role::embedding && !config.tied_head) return 8;
  if (tensor.layer < 0) return 1;
  if (is("v_proj")) return 2;
  if (is("k_proj")) return 3;
  if (is("down_proj") && is_outer_layer) return 4;
  if (is("o_proj") || is("out_proj")) return 5;
  return is("down_proj") ? 6 : 7;
}

}  // namespace

BitPlan plan_bits(const checkpoint::Config& config, double bits_per_weight) {
  BitPlan plan;
  std::vector<TensorSpec> matrices;
  double spare_bytes = 0;
  checkpoint::for_each_tensor(config, [&](const TensorSpec& tensor) {
    if (!tensor.is_matrix()) return;
    if (tensor.role == Role::table) {  // It takes no memory, so it is outside the budget.
      plan[tensor.name] = bits_per_weight >= 8.5 ? 8 : 4;
      return;
    }
    const int bits = plan[tensor.name] = tensor.role == Role::gate ? 8 : 4;
    spare_bytes += static_cast<double>(tensor.size()) * bits_per_weight / 8 -
                   static_cast<double>(RotatedRows::bytes(bits, tensor.rows, tensor.columns));
    if (bits == 4) matrices.push_back(tensor);
  });
  std::ranges::stable_sort(matrices, {},
                           [&](const TensorSpec& tensor) { return rank(tensor, config); });
  for (const TensorSpec& tensor : matrices) {
    const auto cost = static_cast<double>(RotatedRows::bytes(8, tensor.rows, tensor.columns) -
                                          RotatedRows::bytes(4, tensor.rows, tensor.columns));
    if (cost > spare_bytes) continue;
    spare_bytes -= cost;
    plan[tensor.name] = 8;
  }
  if (config.mtp) {
    checkpoint::for_each_mtp_tensor(config, [&](const TensorSpec& tensor) {
      if (tensor.is_matrix())
        plan[tensor.name] = tensor.role == Role::gate || bits_per_weight >= 8.5 ? 8 : 4;
    });
  }
  return plan;
}

}  // namespace weir::quantiser
