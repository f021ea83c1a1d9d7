#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/encoding.h"
#include "base/error.h"

namespace weir {

// O_NONBLOCK keeps a named pipe from hanging the open, and means nothing for a regular file.
File::File(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    const int error = errno;
    std::error_code not_a_link;
    // A hub's snapshot is all links, which break when it is copied or mounted alone.
    if (const auto target = std::filesystem::read_symlink(path_, not_a_link);
        error == ENOENT && !not_a_link) {
      fail(ErrorKind::bad_model, quote(path_.native()), " is a link to ", quote(target.native()),
           ", which does not exist; copy the model with `cp -rL`, or download it again");
    }
    const char* cause = std::strerror(error);
    fail(ErrorKind::bad_model, "cannot open ", quote(path_.native()), ": ", cause,
         "; check the path, or download the model again");
  }
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(ErrorKind::bad_model, quote(path_.native()), " is not a regular file; check the path");
  }
  size_ = status.st_size;
}

File::~File() { ::close(descriptor_); }

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      const char* cause = got < 0 ? std::strerror(errno) : "the file is cut off";
      fail(ErrorKind::bad_model, "cannot read ", quote(path_.native()), " at byte ", offset, ": ",
           cause, "; download the model again");
    }
    offset += got;
    out = out.subspan(got);
  }
}

std::string File::read(std::uint64_t offset, std::size_t count) const {
  std::string bytes(count, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::uint64_t largest = 256 << 20;  // The largest tokenizer.json is about 35 MiB.
  const File file(path);
  if (file.size() > largest) {
    fail(ErrorKind::bad_model, quote(path.native()), " holds ", format_bytes(file.size()),
         ", too much for a text file; check that it is the right file");
  }
  std::string text = decode_marked(file.read(0, file.size()));
  if (text.find('\0') != text.npos) {
    fail(ErrorKind::bad_model, quote(path.native()), " holds NUL bytes, so it is not plain text; ",
         "save it as UTF-8, or download it again");
  }
  return text;
}

}  // namespace weir
