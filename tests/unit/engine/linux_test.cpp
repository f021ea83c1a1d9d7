// What the tests can see or cause only through Linux's own calls.
#include <sys/mman.h>
#include <unistd.h>

#include "engine/rig.h"
#include "support/random.h"
#include "support/small_stack.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

TEST(CacheMemory, PagesAndSlotsTakeTurnsInTheSameMemory) {
  Rig rig({.pages = 64, .slots = 2, .cached_pages = 64});
  const auto resident = [&](ops::Store store, int count) {
    const std::size_t size = ::sysconf(_SC_PAGESIZE);
    std::byte* first = store.base - reinterpret_cast<std::uintptr_t>(store.base) % size;
    std::vector<unsigned char> pages((store[count] - first) / size);
    ::madvise(first, pages.size() * size, MADV_NOHUGEPAGE);  // Or the kernel may fill the holes.
    EXPECT_EQ(::mincore(first, pages.size() * size, pages.data()), 0);
    return size * std::ranges::count_if(pages, [](unsigned char page) { return page & 1; });
  };
  test::Random random(0);
  for (int i = 0; i < 20; ++i) rig.run(job(random.tokens(20, tokens), 1));
  const std::size_t before = resident(rig.decoder.slots(), rig.decoder.capacity().slots);
  rig.run(job(random.tokens(62 * ops::page_size, tokens), 1));
  EXPECT_LT(resident(rig.decoder.slots(), rig.decoder.capacity().slots) + rig.bytes(0, 3), before);
}

/// A client that completes as someone types leaves a node for each token.
void grow_a_deep_tree() {
  constexpr int depth = 8000;
  Rig rig({.shape = "tiny-llama"});
  Memory memory(rig.decoder, rig.settings.memory_bytes, 0);
  Tree tree(memory);
  const std::string salt;
  const std::vector<Token> typed(depth, 7);
  std::vector<std::int32_t> pages(depth / ops::page_size);
  for (std::int32_t& page : pages) page = memory.take(memory.pages);
  for (int length = depth; length > 0; --length) {
    tree.insert(Prefix{salt, typed}.first(length), pages, ops::no_slot, 0);
  }
  std::vector<Pool::Holds> holds(pages.size());
  tree.check(holds, {});
  EXPECT_EQ(holds[0][static_cast<int>(Holder::cache)], ops::page_size);
  EXPECT_EQ(tree.find({salt, typed}, depth).tokens, depth);
}

TEST(CacheTree, ItsDepthNeedsNoStack) { test::on_small_stack(grow_a_deep_tree); }

}  // namespace
}  // namespace weir::engine
