#pragma once

#include <cstddef>
#include <span>

namespace weir::cuda {

/// Compiled kernels.
struct Image {
  std::span<const std::byte> bytes;  ///< Empty if there are none.
  int toolkit = 0;                   ///< The major version of the nvcc that made them.
};

/// Those of this build.
Image built_image();

}  // namespace weir::cuda
