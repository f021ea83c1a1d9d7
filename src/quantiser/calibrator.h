#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/rotated_source.h"
#include "cpu/context.h"
#include "ops/device.h"
#include "quantiser/hessian.h"

namespace weir::quantiser {

/// A device on which one forward pass quantises the model.
///
/// `pack` only notes a matrix. When a product asks for it, the inputs of the whole calibration text
/// are at hand: it is rounded for those, handed over, used once, and dropped. So each matrix sees
/// the errors of those before it, and only one layer's worth is ever in memory.
class Calibrator final : public ops::Device {
 public:
  /// Returns the matrix rounded for this Hessian.
  using Round = std::function<RotatedRows(const MatrixSource&, const Hessian&)>;

  /// `cpu` runs the operations, and its memory is the host's.
  Calibrator(ops::Device& cpu, cpu::Context& context, float damping, Round round)
      : cpu_(cpu), context_(context), damping_(damping), round_(std::move(round)) {}

  std::unique_ptr<ops::Matrix> pack(const MatrixSource& source, ops::WeightFormat format) override;
  std::span<const std::byte> contents(const ops::Matrix&) const override { return {}; }
  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override;
  void project(const ops::Input& input,
               std::initializer_list<ops::Projection> projections) override;
  void feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                    ops::Rows residual) override;
  void mix_experts(const ops::Input& input, const ops::Experts& weights,
                   ops::Rows residual) override;

  // The rest is the CPU's.
  std::uint64_t available_memory() const override { return cpu_.available_memory(); }
  ops::Placement place(const MatrixSource& source, ops::WeightFormat format) const override {
    return cpu_.place(source, format);
  }
  std::size_t state_bytes(const ops::DeltaShape& shape) const override {
    return cpu_.state_bytes(shape);
  }
  std::size_t page_bytes(const ops::AttentionShape& shape) const override {
    return cpu_.page_bytes(shape);
  }
  void upload(std::span<const std::byte> host, void* to) override { cpu_.upload(host, to); }
  void download(const void* from, std::span<std::byte> host) override { cpu_.download(from, host); }
  void copy(const void* from, void* to, std::size_t bytes) override { cpu_.copy(from, to, bytes); }
  void discard(void* memory, std::size_t bytes) override { cpu_.discard(memory, bytes); }
  void gated_delta(const ops::Batch& batch, const ops::GatedDelta& op) override {
    cpu_.gated_delta(batch, op);
  }
  void attend(const ops::Batch& batch, const ops::Attention& op) override {
    cpu_.attend(batch, op);
  }
  void gather(ops::Rows in, const std::int32_t* indices, ops::Rows out) override {
    cpu_.gather(in, indices, out);
  }
  void sample(ops::Rows logits, std::span<const ops::Draw> draws,
              std::span<ops::Drawn> results) override {
    cpu_.sample(logits, draws, results);
  }

 private:
  const ops::Matrix* realise(const ops::Matrix* noted, const Hessian& hessian);
  ops::FeedForward realise(const ops::FeedForward& noted, const ops::Input& input,
                           const Hessian& hessian);

  ops::Device& cpu_;
  cpu::Context& context_;
  float damping_;
  Round round_;
  std::vector<std::unique_ptr<ops::Matrix>> in_use_;  ///< Packed for the current operation.
};

}  // namespace weir::quantiser
