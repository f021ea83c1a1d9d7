// A mixer is the half of a layer that looks at other tokens: attention, or the delta rule. An
// n-gram embedding is one too, which comes before its layer.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "model/weights.h"

namespace weir::model {

/// What attention may not see, as in ops::Attention.
struct AttentionWindow {
  int first_position = 0;
  int window = 0;
};

/// What the mixers of all layers share in one forward pass.
struct Pass {
  ops::Batch batch;
  ops::Rows rotations;       ///< RoPE's cosines and sines, for each row.
  float* scratch = nullptr;  ///< MixerSizes::scratch_width floats for each row.
  int logged = 0;            ///< As in Step.
  AttentionWindow window;
};

/// What one layer's mixer needs. It may have a share of both a slot and a page.
struct MixerSizes {
  std::size_t slot_bytes = 0;  ///< State of a fixed size, which a snapshot copies.
  std::size_t page_bytes = 0;  ///< State that grows, for ops::page_size positions.
  int scratch_width = 0;       ///< One token's activations, from its projections to its output.
  int log_width = 0;           ///< What `fold` needs of one token.
};

/// What a mixer is made from.
struct MixerParts {
  const checkpoint::Config& config;
  const Weights& weights;
  std::string prefix;  ///< Of its layer's tensors: "layers.3."
  ops::Device& device;
  Kv kv;
  ops::Store slots;  ///< Each begins at this layer's share.
  ops::Store pages;
  int logged_rows = 0;
};

class Mixer {
 public:
  /// Drops the rows of the residual stream that are not the step's outputs, and returns the rest.
  using KeepOutputs = std::function<ops::Rows()>;

  virtual ~Mixer() = default;

  /// residual += Mixer(input), and the sequences' state moves on.
  virtual void forward(const Pass& pass, const ops::Input& input, ops::Rows residual) = 0;

  /// The same for a last layer, whose input is the residual stream. Every row leaves its state, but
  /// only the outputs need a result.
  virtual void forward_outputs(const Pass& pass, const ops::Input& input, const KeepOutputs& keep) {
    forward(pass, input, input.x);
    keep();
  }

  /// Moves a slot's state over rows that the last pass logged and did not commit. Pages need no
  /// such thing, as what was written past the accepted rows is written again.
  virtual void fold(const ops::Batch& /*batch*/, int /*logged*/) {}
};

MixerSizes mixer_sizes(checkpoint::Mixer kind, const checkpoint::Config& config, Kv kv,
                       const ops::Device& device);
std::unique_ptr<Mixer> make_mixer(checkpoint::Mixer kind, const MixerParts& parts);

/// Hands out a mixer's activations from one buffer.
class RowsFrom {
 public:
  RowsFrom(float* memory, int count) : next_(memory), count_(count) {}

  ops::Rows operator()(int width) {
    const ops::Rows rows{next_, count_, width};
    next_ = rows[count_];
    return rows;
  }

 private:
  float* next_;
  int count_;
};

}  // namespace weir::model
