#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/runtime/context.h"
#include "ops/forwarding_device.h"
#include "quantiser/hessian.h"
#include "weights/rotated_source.h"

namespace weir::quantiser {

/// A device on which one forward pass quantises the model.
///
/// `pack` only notes a matrix. When a product asks for it, the inputs of the whole calibration text
/// are at hand: it is rounded for those, handed over, used once, and dropped. So each matrix sees
/// the errors of those before it, and only one layer's worth is ever in memory.
class Calibrator final : public ops::ForwardingDevice {
 public:
  /// Returns the matrix rounded for this Hessian.
  using Round = std::function<RotatedRows(const MatrixSource&, const Hessian&)>;

  /// `cpu` runs the operations, and its memory is the host's.
  Calibrator(ops::Device& cpu, cpu::Context& context, float damping, Round round)
      : ForwardingDevice(cpu), context_(context), damping_(damping), round_(std::move(round)) {}

  std::unique_ptr<ops::Matrix> pack(const MatrixSource& source, ops::WeightFormat format) override;
  void read_contents(const ops::Matrix&, const Reader&) override {}
  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override;
  std::shared_ptr<std::byte> reserve_bytes(std::size_t bytes) override {
    return allocate_bytes(bytes);
  }
  void project(const ops::Input& input,
               std::initializer_list<ops::Projection> projections) override;
  void feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                    ops::Rows residual) override;
  void mix_experts(const ops::Input& input, const ops::Experts& weights,
                   ops::Rows residual) override;
  void read_streams(const ops::StreamRead& op) override;

 private:
  const ops::Matrix* realise(const ops::Matrix* noted, const Hessian& hessian);
  /// Rounding `down` takes the hidden values, so it adds the result to `residual` too, if given.
  ops::FeedForward realise(const ops::FeedForward& noted, const ops::Input& input,
                           const Hessian& hessian, ops::Rows residual = {});

  cpu::Context& context_;
  float damping_;
  Round round_;
  std::vector<std::unique_ptr<ops::Matrix>> in_use_;  ///< Packed for the current operation.
};

}  // namespace weir::quantiser
