// A config and a precision, in the terms of the operations.
#pragma once

#include <cstddef>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/tensors.h"
#include "ops/device.h"
#include "weir/options.h"

namespace weir::model {

/// Of the weights, and of the KV pages.
struct Precision {
  /// Settles `Kv::automatic`.
  Precision(Quant weights, Kv pages = Kv::automatic);

  Quant quant;
  Kv kv;
  int host_layers = 0;  ///< The first layers, whose experts are packed by Device::host.
};

ops::DeltaShape delta_shape(const checkpoint::Config& config);
ops::AttentionShape attention_shape(const checkpoint::Config& config, Kv kv);

/// How one matrix is packed.
/// `Quant::automatic` here means that the checkpoint is quantised, and is to be kept as it is.
ops::WeightFormat weight_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                                Quant quant);

/// Whether the matrix goes to the device. An embedding that is not also the head stays in its file.
bool is_packed(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config);

/// Whether the matrix is part of a mixture of experts that Device::host packs.
bool is_on_host(const checkpoint::TensorSpec& tensor, Precision precision);

/// As `weight_format`, for such a matrix.
ops::WeightFormat host_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                              Quant quant);

/// Where each layer's share of a state slot or of a KV page begins, and the size of the whole.
struct SequenceLayout {
  SequenceLayout(const checkpoint::Config& config, Precision precision, const ops::Device& device);

  std::vector<std::size_t> offsets;
  std::size_t slot_bytes = 0;
  std::size_t page_bytes = 0;
};

/// The activations of one token in the wider kind of mixer, from its projections to its output.
int mixer_width(const checkpoint::Config& config);

/// The inputs of one token to one layer's recurrence.
int log_width(const checkpoint::Config& config);

}  // namespace weir::model
