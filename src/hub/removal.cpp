// Deletes from a cache that other programs use too. No link is ever followed.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "hub/hub.h"
#include "hub/settings.h"
#include "hub/snapshot.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

using Files = std::set<fs::path>;

/// Links too, but no folders.
Files files_below(const fs::path& folder) {
  Files files;
  if (!is_there(folder)) return files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) files.insert(entry.path());
  }
  return files;
}

bool is_another_programs(const fs::path& file) {
  constexpr std::string_view kinds[] = {".bin",       ".ckpt", ".h5",  ".msgpack", ".onnx",
                                        ".onnx_data", ".pt",   ".pth", ".tflite"};
  return std::ranges::count(kinds, file.extension().string()) > 0;
}

Files weights_of(const RepoCache& cache, const Id& id) {
  Files files;
  const std::optional<Snapshot> snapshot = Snapshot::find(cache, id);
  if (!snapshot) return files;
  for (const auto* names : {&snapshot->selection.essential, &snapshot->selection.optional}) {
    for (const std::string& name : *names) {
      if (holds_weights(name)) files.insert(snapshot->folder / name);
    }
  }
  return files;
}

struct Removal {
  Removal(const RepoCache& repository, const Id& id) : cache(repository) {
    const fs::path& folder = cache.folder();
    for (const auto& part : {folder, folder / "snapshots", folder / "blobs", folder / "refs"}) {
      if (!fs::is_symlink(part)) continue;
      fail(ErrorKind::resources, quote(part.string()),
           " is a link that leads out of the cache; delete what it holds yourself");
    }
    const Files pointers = files_below(folder / "snapshots");
    const std::optional<Snapshot> target = Snapshot::find(cache, id);
    const bool is_whole_model = target && target->has_weights();
    const bool names_all = id.quant.empty() && id.revision == main_revision &&
                           !(is_whole_model && target->selection.entry.empty());
    if (!is_whole_model && !(names_all && is_there(folder))) {
      fail(ErrorKind::bad_model, quote(id.text()), " is not downloaded; `weir list` shows what is");
    }

    Files kept;
    for (const CachedModel& model : list()) {
      const std::optional<Id> other = parse_id(model.id);
      if (!other || other->repo != id.repo) continue;
      if (names_all || (target && model.path == target->path() && other->revision == id.revision)) {
        what += concat(what.empty() ? "" : ", ", model.id);
      } else {
        kept.merge(weights_of(cache, *other));
      }
    }
    if (what.empty()) what = id.text();

    const Files own = weights_of(cache, id);
    // With no other model there, its older revisions go too.
    const bool takes_all =
        names_all || (kept.empty() && id.revision == main_revision && id.quant.empty());
    for (const auto& file : pointers) {
      if (takes_all ? holds_weights(file.string()) : own.contains(file) && !kept.contains(file))
        files.insert(file);
    }
    const auto is_needed = [&](const auto& file) {
      return !files.contains(file) && (holds_weights(file.string()) || is_another_programs(file));
    };
    if (std::ranges::none_of(pointers, is_needed)) {
      take_folder();
    } else {
      take_blobs(pointers);
      if (files.empty() && id.quant.empty() && id.revision != main_revision)
        files.insert(folder / "refs" / id.revision);
    }
  }

  /// What the user once edited was set aside to be kept.
  void take_folder() {
    files = files_below(cache.folder());
    for (const auto& file : files_below(cache.folder() / "set-aside")) files.erase(file);
  }

  void take_blobs(const Files& pointers) {
    Files blobs, shared;
    for (const auto& pointer : pointers) {
      if (!fs::is_symlink(pointer)) continue;
      const auto blob = (pointer.parent_path() / fs::read_symlink(pointer)).lexically_normal();
      if (blob.parent_path() == (cache.folder() / "blobs").lexically_normal())
        (files.contains(pointer) ? blobs : shared).insert(blob);
    }
    std::ranges::set_difference(blobs, shared, std::inserter(files, files.end()));
  }

  std::uint64_t bytes() const {
    std::uint64_t sum = 0;
    for (const auto& file : files) {
      const bool is_last_name =
          fs::is_regular_file(fs::symlink_status(file)) && fs::hard_link_count(file) == 1;
      if (is_last_name) sum += fs::file_size(file);
    }
    return sum;
  }

  const RepoCache& cache;
  std::string what;
  Files files;
};

std::vector<Descriptor> lock_out_downloads(const RepoCache& cache) {
  std::vector<Descriptor> held;
  for (const auto& path : files_below(cache.lock_file({}).parent_path())) {
    const Descriptor& file =
        held.emplace_back(path, opening::read | opening::no_link | opening::no_wait);
    if (file && try_lock(file, Locking::lock_file) == Lock::busy) {
      fail(ErrorKind::resources, "a program is downloading to ", quote(cache.repo()),
           "; try again when it has finished");
    }
  }
  return held;
}

void remove_empty_folders(const fs::path& folder) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (!entry.is_symlink() && entry.is_directory()) remove_empty_folders(entry.path());
  }
  if (fs::is_empty(folder)) fs::remove(folder);
}

}  // namespace

std::uint64_t remove(std::string_view name,
                     const std::function<void(const std::string&, std::uint64_t)>& confirm) try {
  const Settings settings = Settings::from_environment();
  const std::optional<Id> id = parse_id(find_id(name).value_or(""), settings.endpoint);
  if (!id) {
    fail(ErrorKind::bad_model, quote(name),
         " is not a downloaded model; `weir list` shows those, and no other file is deleted");
  }
  const RepoCache cache(settings.cache, id->repo);
  if (const Removal planned(cache, *id); confirm) confirm(planned.what, planned.bytes());
  const std::vector<Descriptor> locks = lock_out_downloads(cache);
  const Removal removal(cache, *id);
  const std::uint64_t bytes = removal.bytes();
  // The links go before their blobs, so that an interruption leaves none dangling.
  std::for_each(removal.files.rbegin(), removal.files.rend(),
                [](const fs::path& file) { fs::remove(file); });
  remove_empty_folders(cache.folder());
  return bytes;
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::resources, "cannot delete ", quote(error.path1().string()), ": ",
       error.code().message());
}

}  // namespace weir::hub
