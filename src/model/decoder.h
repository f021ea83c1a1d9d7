#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/label_head.h"
#include "model/precision.h"
#include "model/stack.h"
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
  int logged_rows = 0;
  // Room at the end of each page and slot, for a drafter that keeps its state with the model's.
  std::size_t draft_page_bytes = 0;
  std::size_t draft_slot_bytes = 0;
  /// Past the first page and the first slot, the caller commits each when it comes to use it.
  bool on_demand = false;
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
  ops::Store pages() const {
    return {pages_.get(), layout_.page_bytes + capacity_.draft_page_bytes};
  }
  ops::Store slots() const {
    return {slots_.get(), layout_.slot_bytes + capacity_.draft_slot_bytes};
  }
  ops::Store draft_pages() const { return {pages_.get() + layout_.page_bytes, pages().stride}; }
  ops::Store draft_slots() const { return {slots_.get() + layout_.slot_bytes, slots().stride}; }

  /// Runs every layer over the step. The last one finishes only the step's outputs.
  void forward(const Step& step, std::span<const Tap> taps = {});

  /// Commits the first rows of segments that the last step logged and did not commit. The states
  /// get the bits that committing those rows alone would have given. The step must still exist.
  void fold(std::span<const ops::Segment> segments) { stack_.fold(segments); }

  /// What the head would read, for every output of the last step.
  ops::Input hidden() const { return {x_, weights_.norm}; }

  /// The head, for at most `Capacity::outputs` of those, by their numbers among the step's outputs.
  /// Valid until the next call.
  ops::Rows logits(std::span<const std::int32_t> outputs);

  /// The first `width` rows of any head, for at most as many rows. It shares the logits' memory.
  ops::Rows score(const ops::Input& input, const ops::Matrix& head, int width);

  /// Only these rows of the head, for one output.
  std::vector<float> label_logits(int output, std::span<const Token> labels);

  /// What the head would read of one output, after the last norm.
  std::vector<float> hidden_state(int output);

 private:
  void check_outputs(int count) const;

  const checkpoint::Config config_;
  ops::Device& device_;
  const Capacity capacity_;
  const SequenceLayout layout_;
  const Weights weights_;
  LabelHead label_head_;

  std::shared_ptr<std::byte> pages_;
  std::shared_ptr<std::byte> slots_;
  Stack stack_;

  ops::Array<float> picked_;
  ops::Array<float> logits_;
  Staged<std::int32_t> picks_;
  ops::Rows x_;  ///< The residual stream of the last step's outputs.
};

}  // namespace weir::model
