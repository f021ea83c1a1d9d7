#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace weir {

enum class FloatType { f32, f16, bf16 };

constexpr int bytes_of(FloatType type) { return type == FloatType::f32 ? 4 : 2; }

constexpr std::string_view to_string(FloatType type) {
  return type == FloatType::f32 ? "f32" : type == FloatType::f16 ? "f16" : "bf16";
}

class CodedSource;
class RotatedSource;

/// A weight matrix where it is stored, [rows = outputs, columns = inputs]. A checkpoint offers it
/// and a device packs it, a few rows at a time, so that no second whole copy is ever in memory.
class MatrixSource {
 public:
  MatrixSource(int rows, int columns, FloatType exact_type)
      : rows_(rows), columns_(columns), exact_type_(exact_type) {}
  virtual ~MatrixSource() = default;

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(rows_) * columns_; }

  /// A type that holds every value without rounding.
  FloatType exact_type() const { return exact_type_; }

  /// What its file calls its type.
  virtual std::string_view stored_type() const { return to_string(exact_type_); }

  /// Fills `out` with whole rows from `first_row` on. May be called from many threads at once.
  virtual void read(int first_row, std::span<float> out) const = 0;

  /// Says that these rows will soon be read, so that a disk can be fetching them meanwhile.
  virtual void expect(int /*first_row*/, int /*count*/) const {}

  /// This source as its codes and scales, or null unless the file holds it quantised.
  virtual const CodedSource* coded() const { return nullptr; }

  /// Likewise, null unless it is in Weir's own q8 or q4.
  virtual const RotatedSource* rotated() const { return nullptr; }

 private:
  int rows_;
  int columns_;
  FloatType exact_type_;
};

using Source = std::shared_ptr<const MatrixSource>;

}  // namespace weir
