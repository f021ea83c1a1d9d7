#include "os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

namespace weir {
namespace {

namespace fs = std::filesystem;

/// Repeats a system call until it succeeds, or fails for a lasting reason.
ssize_t retry(int descriptor, short ready, const auto& call) {
  for (;;) {
    const ssize_t count = call();
    if (count >= 0 || (errno != EINTR && errno != EAGAIN)) return count;
    pollfd wanted{.fd = descriptor, .events = ready};
    if (errno == EAGAIN) ::poll(&wanted, 1, -1);
  }
}

Lock take_lock(const Descriptor& file, int flags) {
  while (::flock(file.get(), LOCK_EX | flags) != 0) {
    if (errno != EINTR) return errno == EWOULDBLOCK ? Lock::busy : Lock::unavailable;
  }
  return Lock::taken;
}

int open_flags(unsigned flags) {
  int result = !(flags & opening::write) ? O_RDONLY : flags & opening::read ? O_RDWR : O_WRONLY;
  if (flags & opening::create) result |= O_CREAT;
  if (flags & opening::create_new) result |= O_CREAT | O_EXCL;
  if (flags & opening::append) result |= O_APPEND;
  if (flags & opening::no_link) result |= O_NOFOLLOW;
  if (flags & opening::no_wait) result |= O_NONBLOCK;
  return result | O_CLOEXEC;
}

std::array<timespec, 2> file_times(FileTime time) {
  const std::int64_t count = std::chrono::nanoseconds(time.time_since_epoch()).count();
  const timespec both{.tv_sec = count / 1'000'000'000, .tv_nsec = count % 1'000'000'000};
  return {both, both};
}

FileStamp stamp_in(const struct stat& about) {
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  const auto size = static_cast<std::uint64_t>(about.st_size);
#ifdef __APPLE__
  return {size, nanoseconds(about.st_mtimespec), nanoseconds(about.st_ctimespec)};
#else
  return {size, nanoseconds(about.st_mtim), nanoseconds(about.st_ctim)};
#endif
}

FileStatus status_in(const struct stat& about) {
  return {.stamp = stamp_in(about),
          .is_file = S_ISREG(about.st_mode),
          .is_folder = S_ISDIR(about.st_mode),
          .is_own = about.st_uid == ::geteuid(),
          .is_removed = about.st_nlink == 0};
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, unsigned flags, Users users)
    : number_(::open(path.c_str(), open_flags(flags), users == Users::owner ? 0600 : 0666)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::optional<std::size_t> read_up_to(int descriptor, std::span<std::byte> out,
                                      std::optional<std::uint64_t> offset) {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = retry(descriptor, POLLIN, [&, rest = out.subspan(done)] {
      if (!offset) return ::read(descriptor, rest.data(), rest.size());
      return ::pread(descriptor, rest.data(), rest.size(), static_cast<off_t>(*offset + done));
    });
    if (count < 0) return std::nullopt;
    if (count == 0) break;
    done += count;
  }
  return done;
}

bool write_all(int descriptor, std::span<const std::byte> bytes,
               std::optional<std::uint64_t> offset) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = retry(descriptor, POLLOUT, [&, rest = bytes.subspan(done)] {
      if (!offset) return ::write(descriptor, rest.data(), rest.size());
      return ::pwrite(descriptor, rest.data(), rest.size(), static_cast<off_t>(*offset + done));
    });
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

bool sync(const Descriptor& file) {
#ifdef __APPLE__
  // Here fsync leaves the bytes in the drive's cache.
  if (::fcntl(file.get(), F_FULLFSYNC) == 0) return true;
#endif
  return ::fsync(file.get()) == 0;
}

bool extend(const Descriptor& file, std::uint64_t size) {
  const std::optional<FileStamp> stamp = stamp_of(file);
  if (!stamp || stamp->size >= size) return stamp.has_value();
  const auto more = static_cast<off_t>(size - stamp->size);
#ifdef __APPLE__
  fstore_t room{.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = more};
  return (::fcntl(file.get(), F_PREALLOCATE, &room) == 0 || errno != ENOSPC) && resize(file, size);
#else
  errno = ::posix_fallocate(file.get(), static_cast<off_t>(stamp->size), more);
  return errno == 0;
#endif
}

bool resize(const Descriptor& file, std::uint64_t size) {
  return ::ftruncate(file.get(), static_cast<off_t>(size)) == 0;
}

void share_with_group(const Descriptor& file) { ::fchmod(file.get(), 0664); }

bool set_modified(const Descriptor& file, FileTime time) {
  return ::futimens(file.get(), file_times(time).data()) == 0;
}

bool set_modified(const fs::path& path, FileTime time) {
  return ::utimensat(AT_FDCWD, path.c_str(), file_times(time).data(), AT_SYMLINK_NOFOLLOW) == 0;
}

std::optional<FileStamp> stamp_of(const Descriptor& file) {
  struct stat about {};
  return ::fstat(file.get(), &about) == 0 ? std::optional(stamp_in(about)) : std::nullopt;
}

std::optional<FileStatus> status_of(const Descriptor& file) {
  struct stat about {};
  return ::fstat(file.get(), &about) == 0 ? std::optional(status_in(about)) : std::nullopt;
}

std::optional<FileStatus> status_of(const fs::path& path) {
  struct stat about {};
  return ::lstat(path.c_str(), &about) == 0 ? std::optional(status_in(about)) : std::nullopt;
}

Lock try_lock(const Descriptor& file, Locking /*kind*/) { return take_lock(file, LOCK_NB); }
Lock wait_for_lock(const Descriptor& file, Locking /*kind*/) { return take_lock(file, 0); }

bool make_private_folder(const fs::path& path) {
  return ::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

bool make_link(const fs::path& target, const fs::path& link) {
  if (::symlink(target.c_str(), link.c_str()) == 0) return true;
  // macOS tells the last two apart.
  for (const int refusal : {EPERM, EOPNOTSUPP, ENOTSUP}) {
    if (errno == refusal) errno = ENOSYS;
  }
  return false;
}

bool rename_file(const fs::path& from, const fs::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool remove_file(const fs::path& path) { return ::unlink(path.c_str()) == 0; }

}  // namespace weir
