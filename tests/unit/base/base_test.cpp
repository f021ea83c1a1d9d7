#include "base/file.h"
#include "base/format.h"
#include "support/testing.h"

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

TEST(File, ReadsAtAnOffsetAndNamesWhatIsWrong) {
  const test::TemporaryFolder folder;
  const File file(folder.write("a", "0123456789"));
  EXPECT_EQ(file.read(3, 4), "3456");
  EXPECT_TRUE(test::fails_with(ErrorKind::bad_model, "cut off", [&] { file.read(8, 4); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::bad_model, "No such file",
                               [&] { return File(folder.path() / "b").size(); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::bad_model, "not a regular file",
                               [&] { return File(folder.path()).size(); }));
}

TEST(File, TextLosesItsByteOrderMark) {
  const test::TemporaryFolder folder;
  EXPECT_EQ(read_text_file(folder.write("a", "\xEF\xBB\xBF{}")), "{}");
}

}  // namespace
}  // namespace weir
