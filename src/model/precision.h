// How each weight is packed, and on which device.
#pragma once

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

}  // namespace weir::model
