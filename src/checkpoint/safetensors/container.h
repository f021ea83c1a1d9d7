// The safetensors container, which knows nothing of models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "checkpoint/stored.h"

namespace weir::checkpoint {

/// If its type is one that Weir reads, its bytes are all in the file and are as many as its shape
/// needs. The methods throw, naming the tensor, if it is not what they are asked for.
struct StoredTensor {
  std::string name;
  std::string type;  ///< As the file spells it: "BF16".
  Shape shape;
  Location start;

  const StoredTensor& of_type(std::string_view wanted) const;
  const StoredTensor& of_shape(const Shape& wanted) const;
  FloatType float_type() const;

  /// The `index`th matrix of this size. The caller has checked the shape.
  Source floats(int rows, int columns, std::uint64_t index = 0) const;

  [[noreturn]] void refuse_type() const;
  [[noreturn]] void refuse_shape(std::string_view wanted) const;
};

struct StoredTensors {
  std::map<std::string, StoredTensor> by_name;

  void add_file(const std::shared_ptr<const File>& file);

  const StoredTensor* find(const std::string& name) const;  ///< Null if there is none.
  const StoredTensor& at(const std::string& name) const;
};

}  // namespace weir::checkpoint
