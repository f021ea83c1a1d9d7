#include "checkpoint/calibrated/staging_folder.h"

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
  fail(ErrorKind::resources, "cannot write ", quote(path.string()), ": ", std::strerror(error),
       "; free some space, or choose another folder");
}

Descriptor open_to_write(const fs::path& path) {
  Descriptor file(path, opening::write | opening::create);
  if (!file) check(errno, path);
  return file;
}

/// Removes what the journal names. Anything else stays, and so then does the folder.
void clear(const fs::path& staging, Descriptor journal) {
  {
    std::ifstream names(staging / journal_name);
    for (std::string name; std::getline(names, name);) {
      if (fs::path(name).filename() == name) remove_file(staging / name);
    }
  }
  remove_file(staging / journal_name);
  journal = {};  // On some file systems, an open file stays in its folder.
  std::error_code not_empty;
  fs::remove(staging, not_empty);
}

/// Clears the staging folders that killed processes left for `folder`. Throws if one is in use.
void clear_stale(const fs::path& place, const std::string& prefix, const fs::path& folder) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, unreadable)) {
    if (!entry.path().filename().string().starts_with(prefix) || entry.is_symlink()) continue;
    Descriptor journal(entry.path() / journal_name, opening::read | opening::write);
    if (!journal) continue;
    if (try_lock(journal) == Lock::busy) {
      fail(ErrorKind::resources, "another process is writing ", quote(folder.string()),
           "; wait for it, or name a new folder");
    }
    clear(entry, std::move(journal));
  }
}

/// A new volume has "lost+found", and a new repository has hidden files.
bool is_vacant(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::ranges::all_of(fs::directory_iterator(folder), [](const fs::path& entry) {
           return is_hidden(entry.string()) || entry.filename() == "lost+found";
         });
}

[[noreturn]] void refuse_occupied(const fs::path& path) {
  fail(ErrorKind::resources, quote(path.string()),
       " exists already; remove it, or name a new folder");
}

}  // namespace

StagingFolder::StagingFolder(const fs::path& folder)
    : folder_(fs::weakly_canonical(fs::absolute(folder))) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  const bool exists = is_there(folder_);
  if (exists && !is_vacant(folder_)) refuse_occupied(folder);
  const fs::path place = exists ? folder_ : folder_.parent_path();
  const std::string prefix = concat(exists ? "" : folder_.filename().string(), ".weir-partial-");
  clear_stale(place, prefix, folder);

  staging_ = place / concat(prefix, std::random_device()());
  std::error_code error;
  fs::create_directories(staging_, error);
  check(error.default_error_condition().value(), folder_);
  journal_ = Descriptor(staging_ / journal_name, opening::write | opening::create_new);
  if (!journal_) {
    const int cause = errno;
    fs::remove(staging_, error);
    check(cause, folder_);
  }
  wait_for_lock(journal_);
}

StagingFolder::~StagingFolder() { clear(staging_, std::move(journal_)); }

void StagingFolder::put(std::string_view file, std::uint64_t offset,
                        std::span<const std::byte> bytes, std::uint64_t reserve) {
  if (std::ranges::count(files_, file) == 0) {
    if (!write_all(journal_.get(), concat(files_.emplace_back(file), '\n'))) check(errno, staging_);
  }
  const fs::path path = staging_ / file;
  const Descriptor opened = open_to_write(path);
  if (!write_all(opened.get(), bytes, offset)) check(errno, path);
  if (reserve > 0 && !extend(opened, offset + bytes.size() + reserve)) check(errno, path);
}

void StagingFolder::commit() {
  for (const std::string& file : files_) {
    if (!sync(open_to_write(staging_ / file))) check(errno, staging_ / file);
    if (is_there(folder_ / file)) refuse_occupied(folder_ / file);
  }
  std::error_code error;
  fs::create_directory(folder_, error);
  check(error.default_error_condition().value(), folder_);
  for (const std::string& file : files_) {
    fs::rename(staging_ / file, folder_ / file, error);
    check(error.default_error_condition().value(), folder_);
  }
}

}  // namespace weir::checkpoint::calibrated
