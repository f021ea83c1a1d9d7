#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "checkpoint/vision.h"
#include "ops/device.h"
#include "weir/options.h"
#include "weir/plan.h"

namespace weir::model {

struct Linear {
  std::unique_ptr<ops::Matrix> weights;
  ops::Array<float> bias;
};

struct LayerNorm {
  ops::Array<float> weights;
  ops::Array<float> bias;
};

struct BlockWeights {
  LayerNorm norm1;
  Linear q;
  Linear k;
  Linear v;
  Linear proj;
  LayerNorm norm2;
  Linear fc1;
  Linear fc2;
};

/// Turns the patches of each token into its row.
struct Merger {
  LayerNorm norm;  ///< Over a patch, or in a deepstack merger, over all of a token's.
  Linear fc1;
  Linear fc2;
};

/// The vision encoder's precision beside the text model's. It is never coarser than `q8`: a vision
/// encoder runs only in prefill, where 4 bits would gain little speed.
inline Quant vision_quant(Quant text) {
  return text == Quant::none || text == Quant::bf16 ? text : Quant::q8;
}

/// A vision encoder's weights on a device.
struct VisionWeights {
  /// Loads the embedding, a block or a merger. False if there is none left to load.
  bool load_next(const checkpoint::Vision& vision, ops::Device& device, Quant quant);

  Linear patch_embed;
  std::vector<float> pos_embed;  ///< On the host.
  std::vector<BlockWeights> blocks;
  std::vector<Merger> mergers;  ///< For each plane.
};

/// What those would take, without loading them.
struct VisionFootprint {
  VisionFootprint(const checkpoint::Vision& vision, const ops::Device& device, Quant quant);

  std::vector<WeightInfo> matrices;
  std::uint64_t bytes = 0;  ///< With the vectors and the table.
};

}  // namespace weir::model
