#include "hub/remote.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "hub/selection.h"

namespace weir::hub {

namespace fs = std::filesystem;

Remote::Remote(Id id, const Settings& settings, const Observer& observer, Retry retry)
    : id_(std::move(id)),
      endpoint_(settings.endpoint),
      observer_(observer),
      cache_(settings.cache, id_.repo),
      http_(settings, observer, retry) {}

std::string Remote::newest_commit() {
  const std::string url = concat(endpoint_, "/api/models/", id_.repo, "/revision/main");
  return parse_commit(http_.get(url, quote(id_.repo)).body);
}

Listing Remote::list_files(const std::string& commit) {
  constexpr int most_pages = 1000;
  Listing listing;
  std::string url =
      concat(endpoint_, "/api/models/", id_.repo, "/tree/", commit, "?recursive=true");
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == most_pages) {
      fail(ErrorKind::network, "the hub's listing of ", quote(id_.repo),
           " has no end; check HF_ENDPOINT and the proxy");
    }
    const Page page = http_.get(url, quote(id_.repo));
    parse_tree_page(page.body, listing);
    url = page.next_url;
  }
  return listing;
}

fs::path Remote::fetch(const std::string& commit, Check check) {
  // Not the saved listing: if that was wrong, no download would ever match it.
  const Listing listing = list_files(commit);
  const fs::path snapshot = cache_.snapshot(commit);

  const Selection selection = select_files(id_, listing);
  std::vector<std::string> paths = selection.settings;
  paths.insert(paths.end(), selection.essential.begin(), selection.essential.end());

  cache_.create();
  if (cache_.saved_listing(commit) != listing) cache_.save_listing(commit, listing);
  fetch_files(commit, listing, paths, check);
  fetch_files(commit, listing, select_shards(id_, listing, snapshot), check);

  // Other quantisations that an earlier commit brought stay usable if they have not changed.
  for (const auto& [path, file] : listing) {
    if (has_size(cache_.blob(file), file.size)) fetch_file(commit, path, file, Check::size);
  }
  cache_.set_current_commit(commit);
  return selection.entry.empty() ? snapshot : snapshot / selection.entry;
}

void Remote::fetch_files(const std::string& commit, const Listing& listing,
                         const std::vector<std::string>& paths, Check check) {
  announce(commit, listing, paths);
  for (const std::string& path : paths) fetch_file(commit, path, listing.at(path), check);
}

/// Says how much is to come, and refuses at once what cannot fit.
void Remote::announce(const std::string& commit, const Listing& listing,
                      const std::vector<std::string>& paths) const {
  std::uint64_t bytes = 0;
  for (const std::string& path : paths) {
    const FileInfo& file = listing.at(path);
    const fs::path blob = cache_.blob(file);
    if (has_size(cache_.snapshot(commit) / path, file.size) || has_size(blob, file.size)) continue;
    const std::uint64_t missing = file.size - PartialBlob::bytes_kept(blob, file);
    bytes += std::min(missing, std::numeric_limits<std::uint64_t>::max() - bytes);
  }
  if (bytes == 0) return;

  // Some network file systems report no size at all.
  if (const fs::space_info disk = fs::space(cache_.folder());
      disk.capacity > 0 && bytes > disk.available) {
    fail(ErrorKind::resources, quote(id_.repo), " needs ", format_bytes(bytes), " more, and ",
         quote(cache_.folder().parent_path().native()), " has ", format_bytes(disk.available),
         " free; make room, or set HF_HUB_CACHE to another disk");
  }
  notice(concat("downloading ", format_bytes(bytes), " of ", id_.repo));
}

void Remote::fetch_file(const std::string& commit, const std::string& path, const FileInfo& file,
                        Check check) {
  const auto is_good = [&](const fs::path& copy) {
    return check == Check::size ? has_size(copy, file.size)
                                : has_content(copy, file, progress("checking", path, file));
  };
  const fs::path pointer = cache_.snapshot(commit) / path;
  const bool was_there = has_size(pointer, file.size);
  if (was_there && is_good(pointer)) return;
  if (fs::exists(pointer)) notice(concat(quote(path), " is damaged in the cache; replacing it"));

  const FileLock held(cache_.lock_file(file), [&] {
    notice(concat("waiting for another process that is downloading ", quote(path)));
  });
  if (!was_there && is_good(pointer)) return;
  if (!is_good(cache_.blob(file))) {
    fs::remove(cache_.blob(file));
    download(commit, path, file);
  }
  cache_.link(commit, path, file);
}

void Remote::download(const std::string& commit, const std::string& path, const FileInfo& file) {
  const std::string url =
      concat(endpoint_, '/', id_.repo, "/resolve/", commit, '/', HttpClient::escape(path));
  const std::string what = concat(quote(path), " of ", quote(id_.repo));
  PartialBlob blob(cache_.blob(file), file, progress("downloading", path, file));
  // What an earlier run left may be spoilt, so a wrong hash earns one more try from the start.
  for (int tries = 0; tries < 2; ++tries) {
    if (blob.size() < file.size) http_.get(url, what, blob);
    if (blob.commit()) return;
  }
  fail(ErrorKind::network, what, " arrived twice with the wrong hash, and was dropped; ",
       "check HF_ENDPOINT and the proxy");
}

Progress Remote::progress(const char* verb, const std::string& path, const FileInfo& file) const {
  return [this, task = concat(verb, ' ', path), total = file.size](std::uint64_t done) {
    if (observer_.progress) observer_.progress(task, done, total);
  };
}

void Remote::notice(const std::string& message) const {
  if (observer_.notice) observer_.notice(message);
}

}  // namespace weir::hub
