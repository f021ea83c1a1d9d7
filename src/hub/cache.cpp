#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "base/error.h"
#include "hub/id.h"
#include "os/file.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = "models--";

std::string replace_first(std::string text, std::string_view from, std::string_view to) {
  const std::size_t at = text.find(from);
  return at == text.npos ? text : text.replace(at, from.size(), to);
}

/// What is absent or spoilt is not cached.
std::string read_or_empty(const fs::path& path) {
  try {
    return read_text_file(path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_model) throw;
    return {};
  }
}

/// Readers take no lock, so they must never see a file half made. `make` gets a path in `scratch`.
void publish(const fs::path& path, const fs::path& scratch,
             const std::function<void(const fs::path&)>& make) {
  fs::create_directories(path.parent_path());
  const fs::path temporary = scratch / concat(std::random_device()(), ".tmp");
  try {
    make(temporary);
    fs::rename(temporary, path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void publish_text(const fs::path& path, const fs::path& scratch, const std::string& text) {
  if (read_or_empty(path) == text) return;
  publish(path, scratch, [&](const fs::path& temporary) {
    std::ofstream file(temporary, std::ios::binary);
    if (!(file << text).flush()) throw_errno(path);
  });
}

}  // namespace

RepoCache::RepoCache(fs::path root, std::string repo)
    : root_(std::move(root)),
      repo_(std::move(repo)),
      folder_(root_ / concat(folder_prefix, replace_first(repo_, "/", "--"))) {}

std::vector<RepoCache> RepoCache::all(const fs::path& root) {
  std::vector<RepoCache> caches;
  if (!fs::exists(root)) return caches;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(folder_prefix)) continue;
    if (const auto id = parse_id(replace_first(name.substr(folder_prefix.size()), "--", "/"))) {
      caches.emplace_back(root, id->repo);
    }
  }
  return caches;
}

fs::path RepoCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::blob(const FileInfo& file) const { return folder_ / "blobs" / file.blob(); }

fs::path RepoCache::lock_file(const FileInfo& file) const {
  return root_ / ".locks" / folder_.filename() / (file.blob() + ".lock");
}

std::vector<std::string> RepoCache::revisions() const {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const auto& entry : fs::recursive_directory_iterator(folder_ / "refs", unreadable)) {
    if (entry.is_regular_file(unreadable))
      names.push_back(entry.path().lexically_relative(folder_ / "refs"));
  }
  return names;
}

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  std::string commit = read_or_empty(folder_ / "refs" / revision);
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

std::optional<Listing> RepoCache::saved_listing(const std::string& commit) const {
  return parse_saved_listing(read_or_empty(folder_ / "trees" / (commit + ".json")));
}

Listing RepoCache::files_present(const std::string& commit) const {
  Listing listing;
  const fs::path folder = snapshot(commit);
  std::error_code unreadable;
  for (const auto& entry : fs::recursive_directory_iterator(folder, unreadable)) {
    if (entry.is_regular_file(unreadable)) {
      const fs::path blob = fs::read_symlink(entry, unreadable).filename();
      listing[entry.path().lexically_relative(folder)] = named_by(blob.native(), entry.file_size());
    }
  }
  return listing;
}

bool RepoCache::is_known_absent(const std::string& commit, const std::string& path) const {
  return has_size(folder_ / ".no_exist" / commit / path, 0);
}

void RepoCache::create() const {
  fs::create_directories(folder_ / "snapshots");
  if (const fs::path tag = root_ / "CACHEDIR.TAG"; !fs::exists(tag)) {  // Backups skip the folder.
    std::ofstream(tag) << "Signature: 8a477f597d28d172789f06886806bc55\n";
  }
}

void RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  publish_text(folder_ / "refs" / revision, folder_, commit);
}

void RepoCache::save_listing(const std::string& commit, const Listing& listing) const {
  publish_text(folder_ / "trees" / (commit + ".json"), folder_, format_saved_listing(listing));
}

void RepoCache::link(const std::string& commit, const std::string& path,
                     const FileInfo& file) const {
  const fs::path pointer = snapshot(commit) / path;
  publish(pointer, folder_, [&](const fs::path& temporary) {
    const fs::path target = blob(file).lexically_relative(pointer.parent_path());
    if (::symlink(target.c_str(), temporary.c_str()) == 0) return;
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) throw_errno(pointer);
    fs::rename(blob(file), temporary);  // A file system without links, such as exFAT.
  });
}

fs::path RepoCache::set_aside(const fs::path& file, const std::string& path) const {
  fs::create_directories(folder_ / "set-aside");
  for (int number = 1;; ++number) {
    fs::path place =
        folder_ / "set-aside" / concat(number, '-', fs::path(path).filename().native());
    if (is_there(place)) continue;
    fs::rename(file, place);
    return place;
  }
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& before_waiting) {
  fs::create_directories(path.parent_path());
  bool has_waited = false;
  for (;;) {
    const bool is_new = !is_there(path);
    descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0664);
    if (descriptor_ < 0) throw_errno(path);
    // Whatever the umask, a group that shares the cache can lock too.
    if (is_new) ::fchmod(descriptor_, 0664);

    // Where the file system has no locks, the download goes ahead without.
    const bool must_retry = ::flock(descriptor_, LOCK_EX | (has_waited ? 0 : LOCK_NB)) != 0 &&
                            (errno == EWOULDBLOCK || errno == EINTR);
    // Some versions of Python's filelock remove the file as they let go.
    struct stat status {};
    const bool was_removed = ::fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
    if (!must_retry && !was_removed) return;

    ::close(descriptor_);
    if (!has_waited) before_waiting();
    has_waited = true;
  }
}

FileLock::~FileLock() { ::close(descriptor_); }

bool has_size(const fs::path& path, std::uint64_t size) {
  std::error_code error;
  return fs::file_size(path, error) == size && !error;
}

void throw_errno(const fs::path& path) {
  const std::error_code error(errno, std::generic_category());
  throw fs::filesystem_error("write", path, error);
}

}  // namespace weir::hub
