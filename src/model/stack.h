#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/layout.h"
#include "model/mixers/ngrams.h"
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

/// Writes each token's embedding to each stream of its row, or an image's in its place.
void embed(const Step& step, const MatrixSource& embedding, ops::Device& device, ops::Rows out);

/// Asks for a copy of every row of the residual stream, as it is after one layer.
struct Tap {
  int layer = 0;
  float* rows = nullptr;
};

/// The layers of the text model or of a drafter, at work on one step.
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
  Stack(const checkpoint::Config& config, const Weights& weights, ops::Device& device,
        Precision precision, const Room& room);

  /// Puts the step's angles and index arrays on the device. Returns the residual stream, which the
  /// caller fills. The step must outlast the calls that follow.
  ops::Rows begin(const Step& step);

  /// Runs every layer, and returns what Weights::norm and the head read of the step's outputs. The
  /// last layer finishes only those, unless it is tapped.
  ops::Rows run(std::span<const Tap> taps = {});

  /// Moves recurrent states over rows that the last step logged, as if it had committed them.
  void fold(std::span<const ops::Segment> segments);

  // For a drafter that puts its own work between the halves of a layer.

  void mix(int layer, const ops::Input& input, ops::Rows residual);   ///< residual += Mixer(input)
  void feed(int layer, const ops::Input& input, ops::Rows residual);  ///< residual += FFN(input)
  /// Only leaves the mixer's state. The step must have no outputs.
  void store(int layer, const ops::Input& input);
  /// For the layers that follow in this step.
  void set_window(AttentionWindow window) { pass_.window = window; }
  void set_causal(bool causal);

 private:
  /// x += sublayer(input, sums), with whatever the connection puts around that.
  template <class Sublayer>
  void connect(const ops::Connection& connection, ops::Rows x,
               std::span<const ops::Segment> segments, const Sublayer& sublayer);
  ops::StreamRead read_streams(const ops::Connection& connection, ops::Rows x,
                               std::span<const ops::Segment> segments);
  void add_ngrams(int layer, ops::Rows x);
  void add_image_planes(int layer, ops::Rows x);
  void layer(int index, ops::Rows x);
  ops::Rows last_layer(ops::Rows x);
  ops::Rows keep_outputs(ops::Rows x);
  void rotate(std::span<const RopePosition> positions);
  ops::Batch stage(std::span<const ops::Segment> segments);

  const checkpoint::Config& config_;
  const std::span<const LayerWeights> layers_;
  const ops::Connection& to_head_;
  ops::Device& device_;
  const Room room_;
  std::vector<std::unique_ptr<Mixer>> mixers_;
  std::vector<std::unique_ptr<NgramMixer>> ngrams_;
  bool has_slots_;

  ops::Array<float> residual_;
  ops::Array<float> kept_;
  ops::Array<float> connected_;  ///< What passes between several streams and a sublayer.
  ops::Array<float> scratch_;
  ops::Array<float> rotations_;
  Staged<ops::Segment> device_segments_;
  Staged<std::int32_t> device_pages_;
  Staged<std::int32_t> picks_;
  std::vector<float> host_rotations_;

  const Step* step_ = nullptr;
  std::vector<ops::Segment> segments_;
  Pass pass_;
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
