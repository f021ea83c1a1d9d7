#include <vector>

#include "base/format.h"
#include "base/math.h"
#include "base/preparation.h"
#include "base/search.h"
#include "support/testing.h"
#include "weir/image.h"

namespace weir {
namespace {

TEST(Search, FindsWhatTheStandardLibraryFinds) {
  std::string text;  // Nearly all one letter, so that a match often fails late.
  for (int i = 0; i < 2000; ++i) text += math::mix(i) % 24 == 0 ? 'b' : 'a';
  for (std::uint64_t i = 0; i < 500; ++i) {
    std::string wanted = text.substr(math::random_bits(1, i) % 1900, i % 90);
    if (i % 3 == 0) wanted += 'b';
    const std::size_t from = math::random_bits(2, i) % 2001;
    ASSERT_EQ(find_linearly(text, wanted, from), text.find(wanted, from)) << i;
  }
}

TEST(Format, JoinsStringsAndNumbers) {
  EXPECT_EQ(concat("a", 1, ' ', 0.1F, ' ', std::uint64_t{1} << 40), "a1 0.1 1099511627776");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
}

TEST(Format, QuotedTextStaysOnOneShortLine) {
  EXPECT_EQ(quote("a\n\x1b[2J"), "'a\\x0a\\x1b[2J'");
  EXPECT_LT(quote(std::string(100000, '\x80')).size(), 320U);
}

struct Purse final : Allowance {
  void take(std::uint64_t bytes) override {
    if (held + bytes > 100) throw std::length_error("too much");
    held += bytes;
  }
  void pause() override {}
  void give_back(std::uint64_t bytes) noexcept override { held -= bytes; }

  std::uint64_t held = 0;
};

TEST(Preparation, ChargesEndWithItAndLoansWithTheirOwners) {
  const auto purse = std::make_shared<Purse>();
  std::vector<Image> copies;
  {
    const Preparation preparation(purse);
    Preparation::charge(50);
    copies.assign(3, Image(2, 1, std::vector<std::uint8_t>(6)));
    Loan loan(10);
    loan = Loan(20);
    EXPECT_THROW(Loan(25), std::length_error);
    EXPECT_EQ(purse->held, 76U);
  }
  const Loan uncounted(1000);
  EXPECT_EQ(purse->held, 6U);
  copies.clear();
  EXPECT_EQ(purse->held, 0U);
}

}  // namespace
}  // namespace weir
