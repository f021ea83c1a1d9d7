#include "os/descriptor.h"
#include "os/file.h"
#include "os/paths.h"
#include "os/process.h"
#include "os/system.h"
#include "support/testing.h"

namespace weir {
namespace {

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

TEST(Descriptor, ALockLastsUntilItsHolderCloses) {
  const test::TemporaryFolder folder;
  Descriptor holder(folder.write("a", ""), opening::read | opening::write);
  const Descriptor other(folder.path() / "a", opening::read | opening::write);
  EXPECT_EQ(wait_for_lock(holder), Lock::taken);
  EXPECT_EQ(try_lock(other), Lock::busy);
  holder = Descriptor();
  EXPECT_EQ(try_lock(other), Lock::taken);
  EXPECT_EQ(try_lock(holder), Lock::unavailable);
}

TEST(Descriptor, AFailedReplacementKeepsTheOldFileAndLeavesNoOther) {
  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.write("a", "old");
  for (const bool succeeds : {false, true}) {
    const auto make = [&](const std::filesystem::path& temporary) {
      return write_all(Descriptor(temporary, opening::write | opening::create).get(), "new") &&
             succeeds;
    };
    EXPECT_EQ(replace_atomically(path, path, make), succeeds);
    EXPECT_EQ(read_text_file(path), succeeds ? "new" : "old");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }
}

TEST(Descriptor, ALockedFileCanBeReadRenamedAndAppendedTo) {
  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.write("a", "one\r\n"), other = folder.write("b", "old");
  {
    const Descriptor file(path, opening::write | opening::append);
    ASSERT_EQ(try_lock(file), Lock::taken);
    ASSERT_TRUE(rename_file(path, other));
    ASSERT_TRUE(write_all(file.get(), "two\n\x1A"));
    std::array<std::byte, 32> bytes;
    EXPECT_EQ(read_up_to(Descriptor(other, opening::read).get(), bytes), 10);
  }
  EXPECT_EQ(read_text_file(other), "one\r\ntwo\n\x1A");
  EXPECT_FALSE(is_there(path));
}

TEST(Descriptor, AFailureSaysWhyInErrno) {
  const test::TemporaryFolder folder;
  const auto cause = [](const std::filesystem::path& path, unsigned flags) {
    return Descriptor(path, flags) ? 0 : errno;
  };
  EXPECT_EQ(cause(folder.path() / "none", opening::read), ENOENT);
  EXPECT_EQ(cause(folder.path() / "none/a", opening::write | opening::create), ENOENT);
  EXPECT_EQ(cause(folder.write("a", ""), opening::write | opening::create_new), EEXIST);
  EXPECT_FALSE(remove_file(folder.path()));
}

TEST(Descriptor, StatusGivesTheKindTheOwnerTheSizeAndTheTime) {
  const test::TemporaryFolder folder;
  const std::filesystem::path inner = folder.path() / "inner";
  ASSERT_TRUE(make_private_folder(inner) && make_private_folder(inner));
  const Descriptor file(inner / "a", opening::write | opening::create_new, Users::owner);
  ASSERT_TRUE(extend(file, 5000) && extend(file, 10) && sync(file));
  ASSERT_TRUE(set_modified(inner / "a", FileTime(std::chrono::seconds(1'000'000'000))));

  const FileStatus status = status_of(file).value_or(FileStatus());
  EXPECT_TRUE(status.is_file && status.is_own && !status.is_folder && !status.is_removed);
  EXPECT_EQ(status.stamp.size, 5000);
  EXPECT_EQ(status.stamp.modified, 1'000'000'000'000'000'000);
  EXPECT_TRUE(status_of(inner).value_or(FileStatus()).is_folder);
  EXPECT_FALSE(status_of(inner / "b"));
}

TEST(Paths, AreUtf8) {
  const test::TemporaryFolder folder;
  const std::string name = "żółw 模型 🦀";
  folder.write(name, "text");
  const std::filesystem::path found = *std::filesystem::directory_iterator(folder.path());
  EXPECT_TRUE(found.filename().u32string() == U"żółw 模型 🦀");
  EXPECT_EQ(last_name(found.string()), name);
  EXPECT_EQ(read_text_file(found.string()), "text");
}

TEST(System, AddressesFarPastTheMemoryCanBeReservedAndUsedInParts) {
  constexpr std::size_t part = 1 << 20;
  const std::size_t bytes = 2 * system::dependable_memory();
  const auto memory = system::reserve_addresses(bytes);
  std::byte* const last = memory.get() + bytes - part;
  system::commit_pages(last, part);
  EXPECT_EQ(last[part - 1], std::byte{0});
  last[0] = std::byte{1};
  system::discard_pages(last + part / 2, part / 2);
  last[part - 1] = last[0];
  EXPECT_EQ(last[part - 1], std::byte{1});
}

TEST(System, TimesAreWrittenAsTemplatesAsk) {
  EXPECT_EQ(system::format_time("%B %-d, %Y %%-d %H", 86'400 + 3600, system::Zone::utc),
            "January 2, 1970 %-d 01");
}

}  // namespace
}  // namespace weir
