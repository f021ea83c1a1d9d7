#include "checkpoint/calibrated/draft_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace weir::checkpoint::calibrated {
namespace {

namespace fs = std::filesystem;

void check(int error, const fs::path& path) {
  if (error == 0) return;
  fail(ErrorKind::resources, "cannot write ", quote(path.native()), ": ", std::strerror(error),
       "; free some space, or choose another folder");
}

/// Runs `action`, which returns an errno, on a file that is open for writing.
template <class Action>
void with_file(const fs::path& path, const Action& action) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) check(errno, path);
  const int error = action(file);
  ::close(file);
  check(error, path);
}

}  // namespace

DraftFolder::DraftFolder(const fs::path& folder)
    : folder_(fs::weakly_canonical(fs::absolute(folder))) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  if (fs::exists(folder_) && !(fs::is_directory(folder_) && fs::is_empty(folder_))) {
    fail(ErrorKind::resources, quote(folder.native()),
         " exists already; remove it, or name a new folder");
  }
  draft_ = folder_.native() + ".weir-partial";
  std::error_code error;
  fs::create_directories(draft_, error);
  check(error.value(), draft_);
  lock_ = ::open(draft_.c_str(), O_RDONLY | O_CLOEXEC);
  if (lock_ < 0) check(errno, draft_);
  if (::flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(lock_);
    fail(ErrorKind::resources, "another process is writing ", quote(folder.native()),
         "; wait for it, or name a new folder");
  }
  for (const fs::directory_entry& stale : fs::directory_iterator(draft_, error))
    fs::remove(stale, error);
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  if (!committed_) fs::remove_all(draft_, ignored);
  ::close(lock_);
}

void DraftFolder::put(std::string_view file, std::uint64_t offset, std::span<const std::byte> bytes,
                      std::uint64_t reserve) const {
  with_file(draft_ / file, [&](int descriptor) {
    while (!bytes.empty()) {
      const ssize_t written =
          ::pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return errno;
      offset += written;
      bytes = bytes.subspan(written);
    }
    return reserve ? ::posix_fallocate(descriptor, static_cast<off_t>(offset),
                                       static_cast<off_t>(reserve))
                   : 0;
  });
}

void DraftFolder::commit() {
  for (const fs::directory_entry& file : fs::directory_iterator(draft_)) {
    with_file(file, [](int descriptor) { return ::fsync(descriptor) == 0 ? 0 : errno; });
  }
  std::error_code error;
  fs::rename(draft_, folder_, error);
  check(error.value(), folder_);
  committed_ = true;
}

}  // namespace weir::checkpoint::calibrated
