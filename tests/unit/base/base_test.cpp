#include <vector>

#include "base/format.h"
#include "base/image_memory.h"
#include "support/testing.h"
#include "weir/image.h"

namespace weir {
namespace {

TEST(Format, JoinsStringsAndNumbers) {
  EXPECT_EQ(concat("a", 1, ' ', 0.1F, ' ', std::uint64_t{1} << 40), "a1 0.1 1099511627776");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
}

TEST(Format, QuotedTextStaysOnOneShortLine) {
  EXPECT_EQ(quote("a\n\x1b[2J"), "'a\\x0a\\x1b[2J'");
  EXPECT_LT(quote(std::string(100000, '\x80')).size(), 320U);
}

TEST(Image, ItsPixelsCountOnceWhileAnyCopyLives) {
  const std::uint64_t before = held_image_bytes();
  {
    const std::vector copies(3, Image(2, 1, std::vector<std::uint8_t>(6)));
    EXPECT_EQ(held_image_bytes(), before + 6);
  }
  EXPECT_EQ(held_image_bytes(), before);
}

}  // namespace
}  // namespace weir
