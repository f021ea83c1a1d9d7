#include "os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "base/format.h"

namespace weir {
namespace {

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

}  // namespace

Descriptor::Descriptor(const std::filesystem::path& path, int flags, unsigned mode)
    : number_(::open(path.c_str(), flags | O_CLOEXEC, mode)) {}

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

Lock try_lock(const Descriptor& file) { return take_lock(file, LOCK_NB); }
Lock wait_for_lock(const Descriptor& file) { return take_lock(file, 0); }

bool replace_atomically(const std::filesystem::path& path, const std::filesystem::path& prefix,
                        const std::function<bool(const std::filesystem::path&)>& make) {
  std::random_device random;
  const std::string temporary = concat(prefix.native(), '.', random(), random(), ".tmp");
  if (make(temporary) && std::rename(temporary.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  ::unlink(temporary.c_str());
  errno = cause;
  return false;
}

bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& prefix,
                     std::string_view text, unsigned mode) {
  return replace_atomically(path, prefix, [&](const std::filesystem::path& temporary) {
    const Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode);
    return file && write_all(file.get(), text) && ::fsync(file.get()) == 0;
  });
}

}  // namespace weir
