#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ops/device.h"
#include "weir/stats.h"

namespace weir::ops {

/// Another device, with a clock on each operation. It waits for each one, so none overlap.
class TimedDevice final : public Device {
 public:
  explicit TimedDevice(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  /// In the order of first use. From any thread.
  std::vector<OperationTime> times() const;

  void project(const Input& input, std::initializer_list<Projection> projections) override;
  void feed_forward(const Input& input, const FeedForward& weights, Rows residual) override;
  void mix_experts(const Input& input, const Experts& weights, Rows residual) override;
  void gated_delta(const Batch& batch, const GatedDelta& op) override;
  void attend(const Batch& batch, const Attention& op) override;
  void gather(Rows in, const std::int32_t* indices, Rows out) override;
  void sample(Rows logits, std::span<const Draw> draws, std::span<Drawn> results) override;

  // The rest is passed on.
  std::uint64_t available_memory() const override { return device_->available_memory(); }
  Placement place(const MatrixSource& source, WeightFormat format) const override {
    return device_->place(source, format);
  }
  std::size_t state_bytes(const DeltaShape& shape) const override {
    return device_->state_bytes(shape);
  }
  std::size_t page_bytes(const AttentionShape& shape) const override {
    return device_->page_bytes(shape);
  }
  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    return device_->allocate_bytes(bytes);
  }
  void upload(std::span<const std::byte> host, void* to) override { device_->upload(host, to); }
  void download(const void* from, std::span<std::byte> host) override {
    device_->download(from, host);
  }
  void copy(const void* from, void* to, std::size_t bytes) override {
    device_->copy(from, to, bytes);
  }
  void discard(void* memory, std::size_t bytes) override { device_->discard(memory, bytes); }
  std::span<const std::byte> contents(const Matrix& matrix) const override {
    return device_->contents(matrix);
  }
  std::unique_ptr<Matrix> pack(const MatrixSource& source, WeightFormat format) override {
    return device_->pack(source, format);
  }

 private:
  template <class Operation>
  void time(const std::string& name, const Operation& operation);

  std::unique_ptr<Device> device_;
  mutable std::mutex mutex_;  ///< Guards `times_`.
  std::vector<OperationTime> times_;
};

}  // namespace weir::ops
