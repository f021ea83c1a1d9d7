// Weights that were quantised elsewhere, in one form that holds every format without loss.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/half.h"
#include "weights/input_rotation.h"
#include "weights/matrix_source.h"

namespace weir {

/// An E4M3 float, read as a 256th of its value: its bits then only need shifting to be an f16's.
/// Its NaN is not kept.
struct SmallE4M3 {
  std::uint8_t bits;
};

inline float to_float(SmallE4M3 value) {
  return to_float(
      F16{static_cast<std::uint16_t>((value.bits & 0x80) << 8 | (value.bits & 0x7F) << 7)});
}

/// How a format's codes become weights. Along a row, `span` columns share a scale and an offset,
/// and `group` columns share a sub-scale and a sub-offset:
///
///     weight = (scale * sub_scale) * level(code) - offset * sub_offset
struct Coding {
  enum class Levels {
    linear,  ///< code - zero
    table,   ///< table[code]
    e4m3,    ///< The code is an 8-bit float.
  };
  enum class SubScale {
    none,
    int8,
    uint4,  ///< The sub-offsets have four bits too.
    e4m3,
    e4m3_divided,  ///< sub_scale / scale stands for scale * sub_scale.
  };
  enum class Offset {
    none,
    minimum,     ///< Has sub-offsets, from 0 to 127, if there are sub-scales.
    zero_point,  ///< weight = scale * (level(code) - offset), with no sub-scales.
  };

  std::string_view name;  ///< As its users know it: "Q4_K".
  int bits = 4;           ///< Of a code: 1 to 6, or 8. With a table, at most 4.
  int zero = 0;           ///< 128 in linear codes of 8 bits; in others, 0 if there are offsets.
  int group = 32;         ///< 16 or 32.
  int span = 32;          ///< A power of two from `group` to 256.
  SubScale sub_scale = SubScale::none;
  Offset offset = Offset::none;           ///< Offsets are exact in f16.
  FloatType scale_type = FloatType::f16;  ///< Holds every scale exactly.
  Levels levels = Levels::linear;
  std::array<std::int8_t, 16> table{};  ///< No entry is -128.

  bool operator==(const Coding&) const = default;
  bool has_sub_offsets() const { return offset == Offset::minimum && sub_scale != SubScale::none; }

  /// The factor of a group's levels.
  float step(float scale, std::uint8_t sub) const;
  float level(std::uint8_t code) const;
};

/// One row, padded with zeros to a multiple of 256 columns. What a coding lacks stays zero.
struct CodedRow {
  CodedRow(const Coding& coding, int columns);

  std::vector<std::uint8_t> codes;
  std::vector<float> scales, offsets;
  std::vector<std::uint8_t> sub_scales, sub_offsets;
};

/// Rows as their file has them, where that is a good deal smaller than their codes and scales.
struct CompactForm {
  std::size_t row_bytes;
  void (*unpack)(const std::byte* row, int columns, CodedRow& out);
};

/// What is done to an input, in this order, before it meets a row as that is stored.
struct ColumnBasis {
  /// Stored column j meets input column order[j], or column j if this is empty.
  std::vector<int> order;
  std::shared_ptr<const InputRotation> rotation;  ///< May be null.

  bool operator==(const ColumnBasis&) const = default;

  /// Turns a stored row into the one that meets the input itself.
  void undo(std::span<float> row) const;
};

class CodedSource : public MatrixSource {
 public:
  CodedSource(int rows, int columns, const Coding& coding, ColumnBasis basis = {})
      : MatrixSource(rows, columns, FloatType::f32), coding_(coding), basis_(std::move(basis)) {}

  const CodedSource* coded() const final { return this; }
  std::string_view stored_type() const final { return coding_.name; }
  const Coding& coding() const { return coding_; }
  const ColumnBasis& basis() const { return basis_; }

  /// Fills `out` with rows from `first_row` on. May be called from many threads at once.
  virtual void read_codes(int first_row, std::span<CodedRow> out) const = 0;

  virtual std::optional<CompactForm> compact_form() const { return std::nullopt; }
  /// If there is one, fills `out` with whole rows of it.
  virtual void read_compact(int /*first_row*/, std::span<std::byte> /*out*/) const {}

  /// Decodes, into the basis of the inputs.
  void read(int first_row, std::span<float> out) const final;

 private:
  Coding coding_;
  ColumnBasis basis_;
};

}  // namespace weir
