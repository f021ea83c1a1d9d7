// How each weight is packed, and on which device.
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/tensors.h"
#include "ops/device.h"
#include "weir/options.h"

namespace weir::model {

/// Of the weights, and of the KV pages.
struct Precision {
  /// Settles `Kv::automatic` by the weights' option alone.
  Precision(Quant weights, Kv pages = Kv::automatic);

  Quant quant;
  Kv kv;
  /// The first layers, whose weights take their compact form if they have one. The head is last.
  int compact_layers = 0;
  int host_layers = 0;  ///< The first layers, whose dense FFN a GPU has no room for.
  /// If positive, each layer has room for only so many of its experts.
  int resident_experts = 0;
  bool streamed = false;  ///< As in Device::cache_experts, for either.
};

/// As Precision does, but on a CPU, weights that mostly have 4 bits or fewer take 8-bit pages.
/// Those are much faster there, and their error is lost in that of such weights.
Precision settle(Quant quant, Kv kv, const checkpoint::Checkpoint& checkpoint,
                 const ops::Device& device);

/// How one matrix is packed.
/// `Quant::automatic` here means that the checkpoint is quantised, and is to be kept as it is.
ops::WeightFormat weight_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                                Quant quant);

/// Where the matrix stands in the order of Precision::compact_layers.
int compact_rank(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config);

/// As `weight_format`, for a matrix of the model on its device.
ops::WeightFormat device_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                                const checkpoint::Config& config, Precision precision);

/// Whether the matrix goes to the device. An n-gram table stays in its file, and so does an
/// embedding that is not also the head.
bool is_packed(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config);

/// Whether the matrix is one of those that the device has room for only some of.
bool is_deferred(const checkpoint::TensorSpec& tensor, Precision precision);

}  // namespace weir::model
