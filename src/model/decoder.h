#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/label_head.h"
#include "model/shapes.h"
#include "model/step.h"
#include "model/weights.h"
#include "ops/device.h"
#include "weir/token.h"

namespace weir::model {

/// What a decoder allocates for, once.
struct Capacity {
  int rows = 0;     ///< Tokens in one step.
  int outputs = 0;  ///< Rows of logits at a time.
  int pages = 0;
  int slots = 0;
};

/// The text model: its weights, every sequence's KV pages and state slots, and the forward pass.
/// Who holds which page or slot is the caller's business.
class Decoder {
 public:
  Decoder(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Precision precision,
          const Capacity& capacity, const Observer& observer = {});

  const Capacity& capacity() const { return capacity_; }
  ops::Device& device() const { return device_; }

  const checkpoint::Config& config() const { return config_; }
  const Weights& weights() const { return weights_; }

  /// Whole pages and slots, with every layer's share. A stride is 0 if no layer has one.
  ops::Store pages() const { return {pages_.get(), layout_.page_bytes}; }
  ops::Store slots() const { return {slots_.get(), layout_.slot_bytes}; }

  /// Runs every layer over the step. The last one finishes only the step's outputs.
  void forward(const Step& step);

  /// What the head would read, for every output of the last step.
  ops::Input hidden() const { return {x_, weights_.norm}; }

  /// The head, for at most `Capacity::outputs` of those, by their numbers among the step's outputs.
  /// Valid until the next call.
  ops::Rows logits(std::span<const std::int32_t> outputs);

  /// Only these rows of the head, for one output.
  std::vector<float> label_logits(int output, std::span<const Token> labels);

 private:
  /// The rows that go on after a mixer, unless all do.
  using Kept = std::optional<std::span<const std::int32_t>>;

  ops::Batch stage(const Step& step);
  void embed(const Step& step);
  void rotate(std::span<const Place> places);
  void keep_only(std::span<const std::int32_t> rows);
  void mix(const ops::Batch& batch, const ops::Input& input, const DeltaWeights& weights, int layer,
           Kept kept);
  void mix(const ops::Batch& batch, const ops::Input& input, const AttentionWeights& weights,
           int layer, Kept kept);

  template <class T>
  const T* upload(std::span<const T> host, ops::Array<T>& array);

  const checkpoint::Config config_;
  ops::Device& device_;
  const Kv kv_;
  const Capacity capacity_;
  const SequenceLayout layout_;
  const Weights weights_;
  LabelHead label_head_;

  std::shared_ptr<std::byte> pages_;
  std::shared_ptr<std::byte> slots_;

  ops::Array<float> residual_;
  ops::Array<float> kept_;
  ops::Array<float> mixer_;
  ops::Array<float> rotations_;
  ops::Array<float> picked_;
  ops::Array<float> logits_;
  ops::Array<ops::Segment> segments_;
  ops::Array<std::int32_t> page_table_;
  ops::Array<std::int32_t> picks_;
  std::vector<float> host_row_;
  ops::Rows x_;  ///< The residual stream of the current step.
};

}  // namespace weir::model
