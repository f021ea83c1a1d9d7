#include "hub/remote.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

std::string find_commit(HttpClient& http, const std::string& api, const Id& id) {
  std::string revision = HttpClient::escape(id.revision);
  for (std::size_t at = 0; (at = revision.find('/')) != revision.npos;)
    revision.replace(at, 1, "%2F");
  const std::string what = quote(Id{id.repo, "", id.revision}.text());
  return parse_commit(http.get(concat(api, "/revision/", revision), what).body);
}

Listing list_files(HttpClient& http, std::string url, const std::string& repo) {
  constexpr int max_pages = 1000;
  Listing listing;
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == max_pages) {
      fail(ErrorKind::network, "the hub's listing of ", quote(repo),
           " has no end; check HF_ENDPOINT and the proxy");
    }
    const Page page = http.get(url, quote(repo));
    parse_tree_page(page.body, listing);
    url = page.next_url;
  }
  return listing;
}

}  // namespace

Remote::Remote(Id id, std::string commit, const Settings& settings, const Observer& observer,
               Retry retry)
    : id_(std::move(id)),
      settings_(settings),
      cache_(settings.cache, id_.repo),
      commit_(std::move(commit)) {
  HttpClient http(settings, observer, retry);
  const std::string api = concat(settings.endpoint, "/api/models/", id_.repo);
  if (commit_.empty()) commit_ = find_commit(http, api, id_);
  // Not the saved listing: if that was wrong, no download would ever match it.
  listing_ = list_files(http, concat(api, "/tree/", commit_, "?recursive=true"), id_.repo);
  http_ = std::make_shared<HttpClient>(http.another({}));
}

Address Remote::address(const std::string& path) const {
  return {concat(settings_.endpoint, '/', id_.repo, "/resolve/", commit_, '/',
                 HttpClient::escape(path)),
          path, concat(quote(path), " of ", quote(id_.repo))};
}

std::shared_ptr<const File> Remote::preview(const std::string& path) {
  const std::uint64_t size = listing_.at(path).size;
  return std::make_shared<File>(cache_.snapshot(commit_) / path, size,
                                read_remotely(http_, address(path), size));
}

void Remote::fetch(const std::vector<std::string>& paths, const Observer& observer) {
  if (paths.empty()) return;
  cache_.create();
  cache_.save_listing(commit_, listing_);
  announce(paths, observer);
  HttpClient http = http_->another(observer);
  for (const std::string& path : paths) fetch_file(http, path, observer);
}

void Remote::adopt() {
  cache_.save_listing(commit_, listing_);
  // Other quantisations that an earlier commit brought stay usable if they have not changed.
  for (const auto& [path, file] : listing_) {
    if (!is_there(cache_.snapshot(commit_) / path) && has_size(cache_.blob(file), file.size)) {
      cache_.link(commit_, path, file);
    }
  }
  cache_.set_commit(id_.revision, commit_);
}

/// Says how much is to come, and refuses at once what cannot fit.
void Remote::announce(const std::vector<std::string>& paths, const Observer& observer) const {
  std::uint64_t bytes = 0;
  for (const std::string& path : paths) {
    const FileInfo& file = listing_.at(path);
    const fs::path blob = cache_.blob(file);
    if (!is_there(cache_.snapshot(commit_) / path) && has_size(blob, file.size)) continue;
    const std::uint64_t missing = file.size - PartialBlob::bytes_kept(blob, file);
    bytes += std::min(missing, std::numeric_limits<std::uint64_t>::max() - bytes);
  }
  if (bytes == 0) return;

  // Some network file systems report no size at all.
  if (const fs::space_info disk = fs::space(cache_.folder());
      disk.capacity > 0 && bytes > disk.available) {
    fail(ErrorKind::resources, quote(id_.repo), " needs ", format_bytes(bytes), " more, and ",
         quote(cache_.folder().parent_path().string()), " has ", format_bytes(disk.available),
         " free; make room, or set HF_HUB_CACHE to another disk");
  }
  notify(observer, "downloading ", format_bytes(bytes), " of ", id_.repo);
}

void Remote::fetch_file(HttpClient& http, const std::string& path, const Observer& observer) {
  const FileInfo& file = listing_.at(path);
  const fs::path pointer = cache_.snapshot(commit_) / path;
  const fs::path target = cache_.blob(file);
  const Descriptor held = hold_lock(cache_.lock_file(file), [&] {
    notify(observer, "waiting for another process that is downloading ", quote(path));
  });
  // What is not the hub's may be someone's work, so it is never deleted.
  const auto set_aside = [&](const fs::path& copy) {
    notify(observer, quote(path), " is damaged or edited in the cache; replacing it, and keeping ",
           "that copy as ", quote(cache_.set_aside(copy, path).string()));
  };
  const Inspector inspector(settings_.records, observer, Inspector::Trust::nothing);
  if (fs::exists(pointer) && !fs::is_symlink(pointer)) {
    if (inspector.inspect(pointer, path, file) == Condition::sound) return;
    set_aside(pointer);
  }
  const Condition condition = inspector.inspect(target, path, file);
  if (condition != Condition::sound) {
    if (condition != Condition::absent) set_aside(target);
    download(http, address(path), target, file, observer);
  }
  cache_.link(commit_, path, file);
  inspector.vouch(pointer, path, file);
}

}  // namespace weir::hub
