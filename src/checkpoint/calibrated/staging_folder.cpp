#include "checkpoint/calibrated/staging_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "base/error.h"
#include "os/file.h"
#include "os/paths.h"

namespace weir::checkpoint::calibrated {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view journal_name = ".weir-journal";

void check(int error, const fs::path& path) {
  if (error == 0) return;
  fail(ErrorKind::resources, "cannot write ", quote(path.native()), ": ", std::strerror(error),
       "; free some space, or choose another folder");
}

Descriptor open_to_write(const fs::path& path) {
  Descriptor file(path, O_WRONLY | O_CREAT);
  if (!file) check(errno, path);
  return file;
}

/// Removes what the journal names. Anything else stays, and so then does the folder.
void clear(const fs::path& staging) {
  std::ifstream journal(staging / journal_name);
  for (std::string name; std::getline(journal, name);) {
    if (name.find('/') == name.npos) ::unlink((staging / name).c_str());
  }
  ::unlink((staging / journal_name).c_str());
  ::rmdir(staging.c_str());
}

/// Clears the staging folders that killed processes left for `folder`. Throws if one is in use.
void clear_stale(const fs::path& place, const std::string& prefix, const fs::path& folder) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, unreadable)) {
    if (!entry.path().filename().native().starts_with(prefix) || entry.is_symlink()) continue;
    const Descriptor journal(entry.path() / journal_name, O_RDWR);
    if (!journal) continue;
    if (try_lock(journal) == Lock::busy) {
      fail(ErrorKind::resources, "another process is writing ", quote(folder.native()),
           "; wait for it, or name a new folder");
    }
    clear(entry);
  }
}

/// A new volume has "lost+found", and a new repository has hidden files.
bool is_vacant(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::ranges::all_of(fs::directory_iterator(folder), [](const fs::path& entry) {
           return is_hidden(entry.native()) || entry.filename() == "lost+found";
         });
}

[[noreturn]] void refuse_occupied(const fs::path& path) {
  fail(ErrorKind::resources, quote(path.native()),
       " exists already; remove it, or name a new folder");
}

}  // namespace

StagingFolder::StagingFolder(const fs::path& folder)
    : folder_(fs::weakly_canonical(fs::absolute(folder))) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  const bool exists = is_there(folder_);
  if (exists && !is_vacant(folder_)) refuse_occupied(folder);
  const fs::path place = exists ? folder_ : folder_.parent_path();
  const std::string prefix = concat(exists ? "" : folder_.filename().native(), ".weir-partial-");
  clear_stale(place, prefix, folder);

  staging_ = place / concat(prefix, std::random_device()());
  std::error_code error;
  fs::create_directories(staging_, error);
  check(error.value(), folder_);
  journal_ = Descriptor(staging_ / journal_name, O_WRONLY | O_CREAT | O_EXCL);
  if (!journal_) {
    const int cause = errno;
    ::rmdir(staging_.c_str());
    check(cause, folder_);
  }
  wait_for_lock(journal_);
}

StagingFolder::~StagingFolder() { clear(staging_); }

void StagingFolder::put(std::string_view file, std::uint64_t offset,
                        std::span<const std::byte> bytes, std::uint64_t reserve) {
  if (std::ranges::count(files_, file) == 0) {
    if (!write_all(journal_.get(), concat(files_.emplace_back(file), '\n'))) check(errno, staging_);
  }
  const fs::path path = staging_ / file;
  const Descriptor opened = open_to_write(path);
  if (!write_all(opened.get(), bytes, offset)) check(errno, path);
  if (reserve == 0) return;
  const auto end = static_cast<off_t>(offset + bytes.size());
  check(::posix_fallocate(opened.get(), end, static_cast<off_t>(reserve)), path);
}

void StagingFolder::commit() {
  for (const std::string& file : files_) {
    if (::fsync(open_to_write(staging_ / file).get()) != 0) check(errno, staging_ / file);
    if (is_there(folder_ / file)) refuse_occupied(folder_ / file);
  }
  std::error_code error;
  fs::create_directory(folder_, error);
  check(error.value(), folder_);
  for (const std::string& file : files_) {
    fs::rename(staging_ / file, folder_ / file, error);
    check(error.value(), folder_);
  }
}

}  // namespace weir::checkpoint::calibrated
