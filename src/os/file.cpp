#include "os/file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/utf8.h"
#include "os/system.h"

namespace weir {
namespace {

[[noreturn]] void fail_to_open(const std::filesystem::path& path, int error) {
  std::error_code not_a_link;
  // A hub's snapshot is all links, which break when it is copied or mounted alone.
  if (const auto target = std::filesystem::read_symlink(path, not_a_link);
      error == ENOENT && !not_a_link) {
    fail(ErrorKind::bad_model, quote(path.string()), " is a link to ", quote(target.string()),
         ", which does not exist; copy the model with `cp -rL`, or download it again");
  }
  const bool passing =
      error == EMFILE || error == ENFILE || error == ENOMEM || error == EIO || error == EBUSY;
  fail(passing ? ErrorKind::resources : ErrorKind::bad_model, "cannot open ", quote(path.string()),
       ": ", std::strerror(error),
       passing           ? "; try again"
       : error == ENOENT ? "; check the path, or download the model again"
                         : "; check the path and its permissions");
}

[[noreturn]] void fail_to_read(const std::filesystem::path& path, int error) {
  fail(ErrorKind::resources, "cannot read ", quote(path.string()), ": ", std::strerror(error),
       "; check its disk, and try again");
}

}  // namespace

File::File(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(path_, opening::read | opening::no_wait | opening::no_writers) {
  if (!descriptor_) fail_to_open(path_, errno);
  const std::optional<FileStatus> status = status_of(descriptor_);
  if (!status || !status->is_file) {
    fail(ErrorKind::bad_model, quote(path_.string()), " is not a regular file; check the path");
  }
  opened_ = status->stamp;
  sampled_at_ = opened_.changed;
  sample_ = sample();
}

File::File(std::filesystem::path path, std::uint64_t size, Fetch fetch)
    : path_(std::move(path)), fetch_(std::move(fetch)), opened_{.size = size} {}

/// A hash of a few bytes from all over the file, which tells one set of weights from another.
Hash File::sample() const {
  constexpr std::uint64_t places = 64;
  Hash all = {};
  for (std::uint64_t place = 0; place < places; ++place) {
    std::array<std::byte, 256> bytes{};
    if (!read_up_to(descriptor_.get(), bytes, size() / places * place)) fail_to_read(path_, errno);
    all = hash(all, bytes);
  }
  return all;
}

void File::check_unchanged() const {
  if (is_remote()) return;
  const std::optional<FileStamp> stamp = stamp_of(descriptor_);
  if (!stamp) fail_to_read(path_, errno);
  const FileStamp& now = *stamp;
  // Both chmod and `cp -p` move only the change time, so compare a sample of the bytes.
  if (overwritten_ || now.size != opened_.size || now.modified != opened_.modified ||
      (now.changed != sampled_at_ && sample() != sample_)) {
    overwritten_ = true;
    fail(ErrorKind::internal, quote(path_.string()), " was overwritten while in use; start again ",
         "to load it, and replace a model's file with `mv`, which leaves the old one readable");
  }
  if (now.changed != sampled_at_) sampled_at_ = now.changed;
}

// A write updates the file's time before its bytes, so a check after the read misses nothing.
void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  const std::uint64_t left = size() - std::min(offset, size());
  const std::span<std::byte> part = out.first(std::min<std::uint64_t>(out.size(), left));
  std::optional<std::size_t> got = part.size();
  if (!is_remote()) {
    got = read_up_to(descriptor_.get(), part, offset);
  } else if (!part.empty()) {
    fetch_(offset, part);
  }
  if (!got) fail_to_read(path_, errno);
  check_unchanged();
  if (*got < out.size()) {
    fail(ErrorKind::bad_model, "cannot read ", quote(path_.string()), " at byte ", offset + *got,
         ": the file is cut off; download the model again");
  }
}

std::string File::read(std::uint64_t offset, std::size_t count) const {
  std::string bytes(count, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void File::expect(std::uint64_t offset, std::uint64_t count) const {
  if (!is_remote()) system::read_ahead(descriptor_.get(), offset, count);
}

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::uint64_t largest = 256 << 20;  // The largest tokenizer.json is about 35 MiB.
  const File file(path);
  if (file.size() > largest) {
    fail(ErrorKind::bad_model, quote(path.string()), " holds ", format_bytes(file.size()),
         ", too much for a text file; check that it is the right file");
  }
  std::string text = file.read(0, file.size());
  if (const std::size_t bad = std::min(valid_prefix(text), text.find('\0')); bad < text.size()) {
    fail(ErrorKind::bad_model, quote(path.string()), " is not UTF-8 text, from byte ", bad + 1,
         "; save it as UTF-8, or download it again");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

bool is_there(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() !=
         std::filesystem::file_type::not_found;
}

}  // namespace weir
