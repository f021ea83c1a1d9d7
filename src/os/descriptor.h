// File descriptors: ownership, whole reads and writes, locks, and atomic replacement. A failure is
// reported through errno, since each caller has its own message for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace weir {

/// Owns a file descriptor, which child processes do not inherit.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the flags and mode of open(2). The result is false if that fails.
  Descriptor(const std::filesystem::path& path, int flags, unsigned mode = 0666);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_ = -1;
};

// These go on after a signal, and wait for a non-blocking descriptor. With no offset, they use the
// descriptor's own position.

/// The count of bytes read, which is less than `out` holds only at the end of the file.
std::optional<std::size_t> read_up_to(int descriptor, std::span<std::byte> out,
                                      std::optional<std::uint64_t> offset = {});

bool write_all(int descriptor, std::span<const std::byte> bytes,
               std::optional<std::uint64_t> offset = {});

inline bool write_all(int descriptor, std::string_view text,
                      std::optional<std::uint64_t> offset = {}) {
  return write_all(descriptor, std::as_bytes(std::span(text)), offset);
}

enum class Lock { taken, busy, unavailable };

/// Takes an exclusive flock(2), which lasts until the descriptor is closed. `try_lock` does not
/// wait for another holder. Some file systems have no locks.
Lock try_lock(const Descriptor& file);
Lock wait_for_lock(const Descriptor& file);

/// Has `make` create a file whose name begins with `prefix`, and renames that to `path`, so that no
/// reader sees it half written. If either step fails, the temporary file is removed.
bool replace_atomically(const std::filesystem::path& path, const std::filesystem::path& prefix,
                        const std::function<bool(const std::filesystem::path& temporary)>& make);

/// The same, for a file that holds `text` and is on the disk before it takes the name.
bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& prefix,
                     std::string_view text, unsigned mode = 0666);

}  // namespace weir
