// The safetensors container, which knows nothing of models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "checkpoint/float_matrix.h"

namespace weir::checkpoint {

using Shape = std::vector<std::int64_t>;

/// "[3, 4]".
std::string describe(const Shape& shape);

/// If its type is one that Weir reads, its bytes are all in the file and are as many as its shape
/// needs.
struct StoredTensor {
  std::string type;  ///< As the file spells it: "BF16".
  Shape shape;
  Location start;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// Adds one file's tensors to `tensors`.
void read_safetensors(const std::filesystem::path& path, StoredTensors& tensors);

}  // namespace weir::checkpoint
