#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace weir {

Hash hash(const Hash& before, std::span<const std::byte> bytes) {
  const XXH128_hash_t own = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<std::uint64_t, 4> both{before[0], before[1], own.low64, own.high64};
  const XXH128_hash_t joined = XXH3_128bits(both.data(), sizeof both);
  return {joined.low64, joined.high64};
}

}  // namespace weir
