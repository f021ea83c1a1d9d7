#pragma once

#include <bit>
#include <cstdint>
#include <memory>

#include "base/file.h"
#include "base/matrix_source.h"

namespace weir::checkpoint {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

/// A place in a file, which it keeps open.
struct Location {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;

  Location operator+(std::uint64_t bytes) const { return {file, offset + bytes}; }

  template <class T>
  void read(std::uint64_t skip_bytes, std::span<T> out) const {
    file->read(offset + skip_bytes, std::as_writable_bytes(out));
  }
};

/// Floats stored row after row.
std::shared_ptr<const MatrixSource> float_matrix(Location start, FloatType type, int rows,
                                                 int columns);

}  // namespace weir::checkpoint
