// Where the converters put each of a config's tensors.
#pragma once

#include <functional>
#include <string>

#include "checkpoint/stored.h"
#include "checkpoint/tensors.h"
#include "weights/views.h"

namespace weir::checkpoint::gguf {

inline constexpr std::string_view table_module = "per_layer_token_embd";

/// Which rows of which tensor are one of the config's.
struct Slice {
  std::string module;
  std::string_view suffix = ".weight";
  Shape shape;  ///< Of the whole tensor.
  std::uint64_t first_row = 0;
  int rows = 0;
  int columns = 0;
  IndexMap row_of;  ///< If only `picked` of those rows are wanted, or in another order.
  int picked = 0;
  bool lacks_one = false;  ///< It is a zero-centred norm, as transformers has it.

  std::string name() const { return module + std::string(suffix); }
  Source pick(const Source& stored) const {
    return row_of ? picked_rows(stored, picked, row_of) : stored;
  }
};

/// `has` says whether the file has a tensor of some name.
Slice locate(const Config& config, const TensorSpec& spec,
             const std::function<bool(const std::string&)>& has);

}  // namespace weir::checkpoint::gguf
