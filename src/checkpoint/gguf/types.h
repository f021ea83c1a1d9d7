// GGUF's tensor types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "checkpoint/stored.h"
#include "weights/coded_source.h"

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
  Coding coding;  ///< Only its name, unless it is coded.
  void (*unpack)(const std::uint8_t* in, Block out) = nullptr;
  std::optional<FloatType> float_type;

  std::string_view name() const { return coding.name; }
  constexpr bool is_fp8() const { return coding.levels == Coding::Levels::e4m3; }
  /// Its codes are spelt out from a codebook, and so are larger than its blocks.
  bool is_lattice() const {
    return coding.sub_scale == Coding::SubScale::int8 && coding.scale_type == FloatType::f32;
  }
  constexpr bool is_coded() const { return unpack || is_fp8(); }
  /// Its blocks leave room for one scale of the whole tensor, which is stored beside them.
  bool has_tensor_scale() const { return is_fp8() || coding.sub_scale == Coding::SubScale::e4m3; }
};

/// Null if the id is unknown. A type that is neither coded nor a float can only be skipped.
const TensorType* find_type(std::uint32_t id);

/// Rows of whole blocks. `factor` is for a type with a scale for the tensor.
Source block_matrix(Location start, const TensorType& type, int rows, int columns, float factor);

}  // namespace weir::checkpoint::gguf
