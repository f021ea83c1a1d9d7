#pragma once

#include <functional>
#include <memory>

#include "checkpoint/checkpoint.h"
#include "checkpoint/stored.h"
#include "checkpoint/tensors.h"

namespace weir::checkpoint {

/// Makes a checkpoint of any format. `find` is called here for each of the config's tensors, and
/// throws if the files do not have it. A vector's source may have any shape of the right size.
/// The model runs without its MTP head, so what is wrong with that is thrown only when it is read.
std::unique_ptr<Checkpoint> make_catalogue(Config config,
                                           const std::function<Source(const TensorSpec&)>& find,
                                           std::function<TextAssets()> text);

/// All of a source's values.
std::vector<float> read_all(const MatrixSource& source);

/// Calls visit(first_row, values) for a few rows at a time, while it returns true. Returns whether
/// it always did.
bool for_each_band(const MatrixSource& source,
                   const std::function<bool(int, std::span<const float>)>& visit);

/// `source` with `change` applied to each value.
Source transformed(const Source& source, std::function<float(float)> change);

}  // namespace weir::checkpoint
