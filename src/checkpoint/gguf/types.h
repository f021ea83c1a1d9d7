// GGUF's tensor types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/coded_source.h"
#include "checkpoint/stored.h"

namespace weir::checkpoint::gguf {

inline float half(const std::uint8_t* in) { return to_float(load<F16>(in)); }

/// Where one block's parts go in a CodedRow.
struct Block {
  std::uint8_t* codes;
  float* scale;
  float* offset;
  std::uint8_t* sub_scales;
  std::uint8_t* sub_offsets;
};

struct TensorType {
  std::uint32_t id;
  int block_weights;
  int block_bytes;
  Coding coding;  ///< Only its name, unless there is `unpack`.
  void (*unpack)(const std::uint8_t* in, const Block& out) = nullptr;
  std::optional<FloatType> float_type;

  std::string_view name() const { return coding.name; }
};

/// Null if the id is unknown. A type with neither `unpack` nor `float_type` can only be skipped.
const TensorType* find_type(std::uint32_t id);

/// Rows of whole blocks. `factor` is the scale that an NVFP4 tensor has beside it.
Source block_matrix(Location start, const TensorType& type, int rows, int columns, float factor);

}  // namespace weir::checkpoint::gguf
