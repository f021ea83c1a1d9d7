// What the containers share: where a tensor's bytes are.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "os/file.h"
#include "weights/matrix_source.h"

namespace weir::checkpoint {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

/// A value at any alignment.
template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// A place in a file, which it keeps open.
struct Location {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;

  Location operator+(std::uint64_t bytes) const { return {file, offset + bytes}; }

  /// Elements `first` to `first + count` of the array that starts here.
  template <class T>
  std::vector<T> read(std::uint64_t first, std::size_t count) const {
    std::vector<T> values(count);
    file->read(offset + first * sizeof(T), std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Likewise some rows, as File::expect.
  void expect(std::uint64_t first_row, std::uint64_t rows, std::uint64_t row_bytes) const {
    file->expect(offset + first_row * row_bytes, rows * row_bytes);
  }
};

/// The slowest dimension comes first.
using Shape = std::vector<std::int64_t>;

/// "[3, 4]".
std::string describe(const Shape& shape);

struct Extent {
  std::uint64_t begin;
  std::uint64_t end;
  std::string_view tensor;
};

/// Throws unless the tensors lie within the file, and apart: those that shared bytes could make a
/// small file ask for any amount of memory.
void check_extents(std::vector<Extent> extents, const File& file);

/// Floats stored row after row.
Source float_matrix(Location start, FloatType type, int rows, int columns);

}  // namespace weir::checkpoint
