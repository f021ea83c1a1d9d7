#include "hub/snapshot.h"

#include <algorithm>

#include "base/error.h"
#include "os/file.h"

namespace weir::hub {
namespace {

std::vector<std::string> doubtful_files(const RepoCache& cache, const Snapshot& snapshot) {
  std::vector<std::string> names = {"tokenizer_config.json", "generation_config.json"};
  if (!snapshot.listing.contains(names[0]) ||
      read_text_file(snapshot.folder / names[0]).find("\"chat_template\"") == std::string::npos) {
    names.emplace_back("chat_template.jinja");
  }
  std::erase_if(names, [&](const std::string& name) {
    return snapshot.listing.contains(name) || cache.is_known_absent(snapshot.commit, name);
  });
  return names;
}

}  // namespace

std::optional<Snapshot> Snapshot::find(const RepoCache& cache, const Id& id) try {
  const std::optional<std::string> commit = cache.commit_of(id.revision);
  if (!commit) return std::nullopt;
  const std::optional<Listing> saved = cache.saved_listing(*commit);
  Snapshot snapshot{*commit, cache.snapshot(*commit),
                    saved ? *saved : cache.files_present(*commit)};
  snapshot.selection = select_files(id, snapshot.listing);
  std::ranges::move(select_shards(id, snapshot.listing, snapshot.folder),
                    std::back_inserter(snapshot.selection.essential));
  if (!saved && snapshot.selection.entry.empty()) {
    if (!snapshot.listing.contains("tokenizer.json")) return std::nullopt;
    snapshot.doubtful = doubtful_files(cache, snapshot);
  }
  return snapshot;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::bad_model) throw;
  return std::nullopt;  // The hub may know better, and if not, it gives the same error.
}

bool Snapshot::has_weights() const {
  return std::ranges::all_of(selection.essential, [&](const std::string& name) {
    return !holds_weights(name) || std::filesystem::exists(folder / name);
  });
}

}  // namespace weir::hub
