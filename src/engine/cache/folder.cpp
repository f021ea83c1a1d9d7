#include "engine/cache/folder.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/hex.h"
#include "os/descriptor.h"
#include "os/file.h"

namespace weir::engine {
namespace {

namespace fs = std::filesystem;

// Raise this when a file's form changes, or the arithmetic does in a way that the first few tokens
// of a sequence would not show.
constexpr std::uint32_t format_version = 1;

constexpr std::array subfolders = {"pages", "states"};
constexpr std::string_view partial = "partial-";

struct Header {
  std::array<char, 8> magic = {'w', 'e', 'i', 'r', 's', 't', 'a', 't'};
  std::uint32_t version = format_version;
  std::int32_t end = 0;
  Hash block = {};
  Hash checksum = {};
};

Descriptor open_to_read(const fs::path& path) {
  return {path, opening::read | opening::no_link | opening::no_wait};
}

bool read_exactly(const Descriptor& file, std::span<std::byte> out) {
  return read_up_to(file.get(), out) == out.size();
}

bool has_magic(const Descriptor& file) {
  Header header;
  return read_exactly(file, std::as_writable_bytes(std::span<char>(header.magic))) &&
         header.magic == Header().magic;
}

bool is_own_file(const FileStatus& about) { return about.is_file && about.is_own; }

/// The END of a name that has our form, MODEL-HASH-END.
std::optional<int> end_in(std::string_view name) {
  if (name.size() <= 50 || name[16] != '-' || name[49] != '-' ||
      name.find_first_not_of("0123456789abcdef-") != name.npos) {
    return std::nullopt;
  }
  int end = 0;
  const auto [rest, error] = std::from_chars(name.data() + 50, name.data() + name.size(), end);
  return error == std::errc() && rest == name.data() + name.size() && end > 0 ? std::optional(end)
                                                                              : std::nullopt;
}

/// Whether this is a temporary file of ours. The prefix alone could match a user's own file.
bool is_partial(const fs::path& path, std::string_view name) {
  if (!name.starts_with(partial)) return false;
  name.remove_prefix(partial.size());
  return end_in(name.substr(0, name.find('.'))) || has_magic(open_to_read(path));
}

template <class Visit>
void for_each_file(const fs::path& folder, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    visit(at->path(), at->path().filename().string());
  }
}

std::string files(int count) { return concat(count, count == 1 ? " file" : " files"); }

}  // namespace

void Folder::prepare(const fs::path& path) {
  const auto refuse = [&](std::string_view cause) {
    fail(ErrorKind::resources, "cannot keep the cache in ", quote(path.string()), ": ", cause,
         "; give --cache-dir another folder");
  };
  std::error_code ignored;  // The call below reports any failure.
  fs::create_directories((path / "").parent_path().parent_path(), ignored);
  if (!make_private_folder(path)) refuse(std::strerror(errno));
  for (const char* name : subfolders) {
    const fs::path folder = path / name;
    const auto about = make_private_folder(folder) ? status_of(folder) : std::nullopt;
    if (!about) return refuse(std::strerror(errno));
    if (!about->is_folder || !about->is_own) {
      refuse(concat(quote(name), " in it is not a folder of this user's"));
    }
  }
}

fs::space_info Folder::measure_disk(const fs::path& path) {
  std::error_code ignored;
  return fs::space(path, ignored);
}

Folder::Folder(fs::path path, Limits limits, const Hash& model, Notice notice)
    : path_(std::move(path)),
      limits_(std::move(limits)),
      model_(to_hex(hash(model, std::as_bytes(std::span(&format_version, 1)))[0], 16)),
      notice_(std::move(notice)) {
  prepare(path_);
  expire();
  survey();
}

void Folder::expire() { make_room(0, Time::max()); }

void Folder::survey() const {
  int half_written = 0;
  int other_models = 0;
  int unknown = 0;
  for (const char* subfolder : subfolders) {
    for_each_file(path_ / subfolder, [&](const fs::path& path, const std::string& name) {
      if (is_partial(path, name)) {
        // A writer that is alive holds the lock.
        const Descriptor file = open_to_read(path);
        half_written += try_lock(file) == Lock::taken && remove_file(path);
      } else if (!end_in(name)) {
        ++unknown;
      } else if (!name.starts_with(model_)) {
        ++other_models;
      }
    });
  }
  const auto report = [&](int count, std::string_view verb, std::string_view why) {
    if (count > 0) notice_(concat(verb, ' ', files(count), " in ", quote(path_.string()), why));
  };
  report(half_written, "removed", ", left half-written");
  report(other_models, "skipped", ", made with other weights, other settings or another version");
  report(unknown, "skipped", " that Weir did not write");
}

fs::path Folder::path_of(const Block& block) const {
  return path_ / subfolders[block.state] /
         concat(model_, '-', to_hex(block.hash[0], 16), to_hex(block.hash[1], 16), '-', block.end);
}

std::vector<int> Folder::state_ends() const {
  std::vector<int> ends;
  for_each_file(path_ / subfolders[true], [&](const fs::path&, const std::string& name) {
    if (const auto end = end_in(name); end && name.starts_with(model_)) ends.push_back(*end);
  });
  std::ranges::sort(ends, std::greater());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

bool Folder::has(const Block& block) const { return is_there(path_of(block)); }

bool Folder::read(const Block& block, std::span<std::byte> out) const {
  const fs::path path = path_of(block);
  const Descriptor file = open_to_read(path);
  if (!file && errno == ENOENT) return false;
  const auto skip = [&](std::string_view why) {
    notice_(concat("skipped the cache file ", path.filename().string(), " in ",
                   quote(path.parent_path().string()), ": ", why));
    return false;
  };
  const auto discard = [&](std::string_view why) {
    remove_file(path);
    return skip(why);
  };
  // A system call may fail for a passing reason, so that does not discard the file.
  const auto about = file ? status_of(file) : std::nullopt;
  if (!about) return skip(std::strerror(errno));
  if (!is_own_file(*about)) return skip("it is not this user's");
  Header header;
  if (about->stamp.size < sizeof header) return discard("it is damaged");
  if (!read_exactly(file, std::as_writable_bytes(std::span(&header, 1)))) {
    return skip(std::strerror(errno));
  }
  if (header.magic != Header().magic) return discard("it is damaged, or not Weir's");
  if (header.version != format_version) return discard("it is in another version of the format");
  if (header.block != block.hash || header.end != block.end) {
    return discard("it was made for another model or another prompt");
  }
  if (about->stamp.size != sizeof header + out.size()) return discard("it has the wrong length");
  if (!read_exactly(file, out)) return skip(std::strerror(errno));
  return hash(block.hash, out) == header.checksum || discard("it is damaged");
}

bool Folder::touch(const Block& block, Time time) const {
  return set_modified(path_of(block), time);
}

/// Nothing is synced: a file that a power cut spoils fails its checksum.
bool Folder::write(const Block& block, std::span<const std::byte> bytes, Time time, Time spare) {
  const Header header{.end = block.end, .block = block.hash, .checksum = hash(block.hash, bytes)};
  const std::uint64_t size = sizeof header + bytes.size();
  // Now and then the folder is listed anyway, to see what other processes have added.
  if ((counted_ + written_ + size > budget_ || written_ > budget_ / 16) &&
      !make_room(size, spare)) {
    return write_failed(budget_ < limits_.bytes
                            ? "its disk is too full; free some room"
                            : "it is larger than the folder's budget of " + format_bytes(budget_));
  }
  try {
    prepare(path_);  // A cleaner of /tmp may have removed the folder.
  } catch (const Error&) {
    // The write below fails too, and reports the cause.
  }
  const fs::path path = path_of(block);
  Descriptor file;  // Locked until after the rename, so that `survey` leaves it alone.
  const auto fill = [&](const fs::path& temporary) {
    file = Descriptor(temporary, opening::write | opening::create_new, Users::owner);
    if (!file) return false;
    wait_for_lock(file);
    return write_all(file.get(), std::as_bytes(std::span(&header, 1))) &&
           write_all(file.get(), bytes) && set_modified(file, time);
  };
  if (!replace_atomically(path, path.parent_path() / concat(partial, path.filename().string()),
                          fill)) {
    budget_ = 0;  // So that the next write looks at the disk again.
    return write_failed(std::strerror(errno));
  }
  written_ += size;
  return true;
}

/// Gives a notice, unless the last failure had the same cause.
bool Folder::write_failed(const std::string& cause) {
  if (std::exchange(last_failure_, cause) != cause) {
    notice_(concat("could not save a conversation in ", quote(path_.string()), ": ", cause));
  }
  return false;
}

std::uint64_t Folder::room_on_disk() const {
  const fs::space_info disk = limits_.disk(path_);
  const std::uint64_t kept_free = std::min<std::uint64_t>(disk.capacity / 16, 1 << 30);
  return disk.available - std::min<std::uint64_t>(disk.available, kept_free);
}

bool Folder::make_room(std::uint64_t bytes, Time spare) {
  struct File {
    Time used;
    std::uint64_t size;
    fs::path path;
  };
  std::vector<File> all;
  counted_ = written_ = 0;
  const Time now = std::chrono::system_clock::now();
  for (const char* subfolder : subfolders) {
    for_each_file(path_ / subfolder, [&](const fs::path& path, const std::string& name) {
      const auto about = end_in(name) ? status_of(path) : std::nullopt;
      if (!about || !is_own_file(*about)) return;
      const FileStamp& stamp = about->stamp;
      const Time used(
          std::chrono::duration_cast<Time::duration>(std::chrono::nanoseconds(stamp.modified)));
      if (limits_.age.count() > 0 && now - used > limits_.age && remove_file(path)) return;
      all.push_back({used, stamp.size, path});
      counted_ += stamp.size;
    });
  }
  // On a full disk the folder stops growing, and new files take the place of old ones.
  budget_ = std::min(limits_.bytes, counted_ + room_on_disk());
  if (counted_ + bytes <= budget_) return true;
  if (bytes > budget_) return false;
  std::ranges::sort(all, {}, &File::used);
  for (const File& file : all) {
    // Some more than is needed, so that the next write does not list the folder again.
    if (counted_ + bytes <= budget_ - budget_ / 16 || file.used >= spare) break;
    if (remove_file(file.path) || errno == ENOENT) counted_ -= file.size;
  }
  return counted_ + bytes <= budget_;
}

}  // namespace weir::engine
