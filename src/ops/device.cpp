#include "ops/device.h"

#include <algorithm>
#include <vector>

namespace weir::ops {

Device::~Device() = default;

void Device::read_memory(std::span<const std::byte> memory, const Reader& read) {
  constexpr std::size_t most = 1 << 18;
  std::vector<std::byte> piece;
  for (std::size_t at = 0; at < memory.size(); at += most) {
    piece.resize(std::min(most, memory.size() - at));
    download(memory.data() + at, piece);
    read(piece);
  }
}

}  // namespace weir::ops
