#include "cpu/runtime/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>

namespace weir::cpu {
namespace {

// As a server's images come and go beside its weights.
TEST(Arena, PassingAllocationsAreZeroedKeptApartAndReuseTheirRoom) {
  constexpr std::size_t largest = 20'000;
  struct Held {
    std::shared_ptr<std::byte> memory;
    std::span<std::byte> bytes;
  };
  Arena arena;
  const auto weights = arena.allocate(100);
  std::array<Held, 8> held;
  std::mt19937 random(1);
  for (int turn = 0; turn < 2000; ++turn) {
    const std::size_t index = random() % held.size();
    const auto mark = static_cast<std::byte>(index + 1);
    auto& [memory, bytes] = held[index];
    ASSERT_EQ(std::ranges::count(bytes, mark), bytes.size());
    const std::size_t size = random() % largest;
    memory = arena.allocate(size);
    bytes = {memory.get(), size};
    ASSERT_EQ(std::ranges::count(bytes, std::byte{0}), size);
    ASSERT_LT(memory.get() - weights.get(), 2 * held.size() * largest);
    std::ranges::fill(bytes, mark);
  }
}

}  // namespace
}  // namespace weir::cpu
