#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/shapes.h"
#include "model/step.h"
#include "model/weights.h"
#include "ops/device.h"

namespace weir::model {

/// A short list that goes to the device again and again. Its room there grows by doubling.
template <class T>
class Staged {
 public:
  const T* upload(ops::Device& device, std::span<const T> host) {
    if (array_.size < host.size()) array_ = device.allocate<T>(2 * host.size());
    device.upload(std::as_bytes(host), array_.data());
    return array_.data();
  }

 private:
  ops::Array<T> array_;
};

/// Writes each token's embedding to its row, or an image's in its place.
void embed(const Step& step, const MatrixSource& embedding, ops::Device& device, ops::Rows out);

/// Asks for a copy of every row of the residual stream, as it is after one layer.
struct Tap {
  int layer = 0;
  float* rows = nullptr;
};

/// What attention may not see, as in ops::Attention.
struct AttentionWindow {
  int first_position = 0;
  int window = 0;
};

/// Layers of one shape, at work on one step: the text model's, or a drafter's.
class Stack {
 public:
  struct Room {
    int rows = 0;
    int logged_rows = 0;
    /// The layers' shares lie at the start of each, as SequenceLayout has them.
    ops::Store pages;
    ops::Store slots;
  };

  /// The config and the weights must outlast it.
  Stack(const checkpoint::Config& config, std::span<const LayerWeights> layers, ops::Device& device,
        Precision precision, const Room& room);

  /// Puts the step's angles and index arrays on the device. Returns the residual stream, which the
  /// caller fills. The step must outlast the calls that follow.
  ops::Rows begin(const Step& step);

  /// Runs every layer, and returns the residual stream of the step's outputs. The last layer
  /// finishes only those, unless it is tapped.
  ops::Rows run(std::span<const Tap> taps = {}, AttentionWindow attention_window = {});

  /// Moves recurrent states over rows that the last step logged, as if it had committed them.
  void fold(std::span<const ops::Segment> segments);

  // The parts of an attention layer, for a drafter that puts its own work between them.
  void attend(int layer, const ops::Input& input, ops::Rows residual,
              AttentionWindow attention_window);
  void feed(int layer, const ops::Input& input, ops::Rows residual);
  /// Only leaves keys and values in the pages. The step must have no outputs.
  void store(int layer, const ops::Input& input);
  void set_causal(bool causal);

 private:
  void rotate(std::span<const Place> places);
  void recur(int layer, const ops::Input& input);
  void attend_outputs(int layer, const ops::Input& input, AttentionWindow attention_window);
  void keep_outputs();
  ops::GatedDelta logged_delta(int layer) const;
  ops::Attention attention(int layer, AttentionWindow attention_window) const;
  ops::Batch stage(std::span<const ops::Segment> segments);

  const checkpoint::Config& config_;
  const std::span<const LayerWeights> layers_;
  ops::Device& device_;
  const Kv kv_;
  const SequenceLayout layout_;
  const Room room_;

  ops::Array<float> residual_;
  ops::Array<float> kept_;
  ops::Array<float> mixer_;
  ops::Array<float> rotations_;
  std::vector<ops::Array<float>> logs_;  ///< For each delta layer: its `qkv`, `a` and `b`.
  Staged<ops::Segment> device_segments_;
  Staged<std::int32_t> device_pages_;
  Staged<std::int32_t> picks_;
  std::vector<float> host_rotations_;

  const Step* step_ = nullptr;
  std::vector<ops::Segment> segments_;
  ops::Batch batch_;
  ops::Rows x_;
};

/// Lays several inputs of each token side by side, for one product to read.
class Joiner {
 public:
  Joiner(ops::Device& device, int parts, int rows, int width);

  /// Where to write one input of the first `count` tokens.
  ops::Rows part(int index, int count) const;

  /// [count, parts * width]
  ops::Rows join(int count) const;

 private:
  ops::Device& device_;
  const int parts_;
  const int rows_;
  const int width_;
  ops::Array<float> apart_;
  ops::Array<float> joined_;
  ops::Array<std::int32_t> order_;
};

}  // namespace weir::model
