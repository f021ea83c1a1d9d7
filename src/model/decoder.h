#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/shapes.h"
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

/// One ragged batch, in host memory.
struct Step {
  /// Appends a segment of these tokens. `sequence_pages` are all of its sequence's pages, in order.
  void add(std::span<const Token> new_tokens, ops::Segment segment,
           std::span<const std::int32_t> sequence_pages);
  void clear();

  std::vector<Token> tokens;
  std::vector<ops::Segment> segments;
  std::vector<std::int32_t> pages;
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
  ops::Store pages() const { return {pages_.data(), layout_.page_bytes}; }
  ops::Store slots() const { return {slots_.data(), layout_.slot_bytes}; }

  /// Runs every layer over the step.
  void forward(const Step& step);

  /// What the head would read, for every row of the last step.
  ops::Input hidden() const { return {x_, weights_.norm}; }

  /// The head, for at most `outputs` rows of the last step. Valid until the next call.
  ops::Rows logits(std::span<const std::int32_t> rows);

 private:
  ops::Batch stage(const Step& step);
  void embed(std::span<const Token> tokens);
  void rotate(std::span<const ops::Segment> segments);
  void mix(const ops::Batch& batch, const ops::Input& input, const DeltaWeights& weights,
           int layer);
  void mix(const ops::Batch& batch, const ops::Input& input, const AttentionWeights& weights,
           int layer);

  template <class T>
  const T* upload(std::span<const T> host, ops::Array<T>& array);

  const checkpoint::Config config_;
  ops::Device& device_;
  const Kv kv_;
  const Capacity capacity_;
  const SequenceLayout layout_;
  const Weights weights_;

  ops::Array<std::byte> pages_;
  ops::Array<std::byte> slots_;

  ops::Array<float> residual_;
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
