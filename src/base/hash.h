#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weir {

using Hash = std::array<std::uint64_t, 2>;

/// 128 bits of XXH3, for what `before` stands for and then these bytes.
Hash hash(const Hash& before, std::span<const std::byte> bytes);

}  // namespace weir
