#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ops/forwarding_device.h"
#include "weir/stats.h"

namespace weir::ops {

/// Another device, with a clock on each operation. It waits for each one, so none overlap.
class TimedDevice final : public ForwardingDevice {
 public:
  explicit TimedDevice(std::unique_ptr<Device> device)
      : ForwardingDevice(*device), owned_(std::move(device)) {}

  /// In the order of first use. From any thread.
  std::vector<OperationTime> times() const;

  void project(const Input& input, std::initializer_list<Projection> projections) override;
  void feed_forward(const Input& input, const FeedForward& weights, Rows residual) override;
  void mix_experts(const Input& input, const Experts& weights, Rows residual) override;
  void gated_delta(const Batch& batch, const GatedDelta& op) override;
  void attend(const Batch& batch, const Attention& op) override;
  void rowwise(const Rowwise& op) override;
  void read_streams(const StreamRead& op) override;
  void write_streams(const StreamWrite& op) override;
  void inject_ngrams(const Batch& batch, const NgramInjection& op) override;
  void normalise(const Input& input, Rows out) override;
  void convolve(const BlockConvolution& op) override;
  void gather(Rows in, const std::int32_t* indices, Rows out) override;
  void sample(Rows logits, std::span<const SamplingParams> draws,
              std::span<Sample> results) override;

 private:
  template <class Operation>
  void time(const std::string& name, const Operation& operation);

  std::unique_ptr<Device> owned_;
  mutable std::mutex mutex_;  ///< Guards `times_`.
  std::vector<OperationTime> times_;
};

}  // namespace weir::ops
