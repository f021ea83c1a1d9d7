#pragma once

#include <memory>
#include <vector>

#include "ops/forwarding_device.h"
#include "quantiser/rounder.h"

namespace weir::quantiser {

/// A device on which one forward pass quantises the model.
///
/// `pack` only notes a matrix. When a product asks for it, the inputs of the whole calibration text
/// are at hand: it is rounded for those, handed over, used once, and dropped. So each matrix sees
/// the errors of those before it, and only one layer's worth is ever in memory.
class Calibrator final : public ops::ForwardingDevice {
 public:
  /// The rounder's device runs the operations.
  explicit Calibrator(Rounder& rounder);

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
  Rounder& rounder_;
  /// One for each thread. An expert is too small to share out, so each goes to one of these.
  std::vector<Rounder> soloists_;
};

}  // namespace weir::quantiser
