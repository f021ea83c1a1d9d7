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

/// `source` with `change` applied to each value.
Source transformed(Source source, float (*change)(float));

}  // namespace weir::checkpoint
