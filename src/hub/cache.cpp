#include "hub/cache.h"

#include <cerrno>
#include <fstream>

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

/// A missing or damaged file reads as empty, which is a cache miss.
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
             const std::function<bool(const fs::path&)>& make) {
  fs::create_directories(path.parent_path());
  if (!replace_atomically(path, scratch / "new", make)) throw_errno(path);
}

void publish_text(const fs::path& path, const fs::path& scratch, const std::string& text) {
  if (read_or_empty(path) == text) return;
  publish(path, scratch, [&](const fs::path& temporary) {
    const Descriptor file(temporary, opening::write | opening::create_new);
    return file && write_all(file.get(), text);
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
    const std::string name = entry.path().filename().string();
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
      names.push_back(entry.path().lexically_relative(folder_ / "refs").generic_string());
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
      listing[entry.path().lexically_relative(folder).generic_string()] =
          named_by(blob.string(), entry.file_size());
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
  if (saved_listing(commit) == listing) return;
  publish_text(folder_ / "trees" / (commit + ".json"), folder_, format_saved_listing(listing));
}

void RepoCache::link(const std::string& commit, const std::string& path,
                     const FileInfo& file) const {
  const fs::path pointer = snapshot(commit) / path;
  publish(pointer, folder_, [&](const fs::path& temporary) {
    const fs::path target = blob(file).lexically_relative(pointer.parent_path());
    // Where there are no links, the blob itself moves.
    return make_link(target, temporary) || (errno == ENOSYS && rename_file(blob(file), temporary));
  });
}

fs::path RepoCache::set_aside(const fs::path& file, const std::string& path) const {
  fs::create_directories(folder_ / "set-aside");
  for (int number = 1;; ++number) {
    fs::path place =
        folder_ / "set-aside" / concat(number, '-', fs::path(path).filename().string());
    if (is_there(place)) continue;
    fs::rename(file, place);
    return place;
  }
}

Descriptor hold_lock(const fs::path& path, const std::function<void()>& before_waiting) {
  fs::create_directories(path.parent_path());
  for (bool has_waited = false;; has_waited = true) {
    const bool is_new = !is_there(path);
    Descriptor file(path, opening::read | opening::write | opening::create | opening::no_link);
    if (!file) throw_errno(path);
    if (is_new) share_with_group(file);  // One that shares the cache can then lock too.

    // Where the file system has no locks, the download goes ahead without.
    if (try_lock(file, Locking::lock_file) == Lock::busy) {
      if (!has_waited) before_waiting();
      wait_for_lock(file, Locking::lock_file);
    }
    // Some versions of Python's filelock remove the file as they let go.
    if (!status_of(file).value_or(FileStatus()).is_removed) return file;
  }
}

bool has_size(const fs::path& path, std::uint64_t size) {
  std::error_code error;
  return fs::file_size(path, error) == size && !error;
}

void throw_errno(const fs::path& path) {
  const std::error_code error(errno, std::generic_category());
  throw fs::filesystem_error("write", path, error);
}

}  // namespace weir::hub
