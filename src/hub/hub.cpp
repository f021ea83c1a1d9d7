#include "hub/hub.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "hub/remote.h"
#include "hub/snapshot.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<std::string>;

/// Runs `work`, and puts a failure of the file system into words.
auto in_cache(const auto& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::resources, "cannot use ", quote(error.path1().string()), ": ",
         error.code().message(), "; make room or mend its permissions, or set HF_HUB_CACHE to ",
         "another folder");
  }
}

/// The model can start without optional files, so the failure to get them is only reported.
void report_lack(const Observer& observer, const Id& id, const Paths& paths,
                 std::string_view cause) {
  notify(observer, "using the cached ", id.repo, " without ", quote_all(paths), ": ", cause);
}

/// One search for a model, in the cache and then on the hub.
class Search {
 public:
  enum class Aim { offline, cached, newest };

  Search(std::string_view name, const Observer& observer, Aim aim)
      : observer_(observer), aim_(aim) {
    settings_.offline |= aim == Aim::offline;
    const std::optional<Id> id = parse_id(name, settings_.endpoint);
    if (!id) {
      fail(ErrorKind::invalid_argument, quote(name),
           " is not a hub id; write OWNER/NAME, or OWNER/NAME:QUANT for a GGUF file");
    }
    id_ = *id;
  }

  Location run() {
    if (aim_ == Aim::newest && !settings_.offline) return ask_hub("", Retry::patiently);
    const std::optional<Snapshot> cached = Snapshot::find(cache(), id_);
    if (!cached || !cached->has_weights()) {
      if (settings_.offline) refuse_offline("it is not whole there");
      return ask_hub("", Retry::patiently);
    }
    // It stays at the cached commit, since a newer one might mean new weights.
    Paths needed = lacking(cached->commit, cached->listing, cached->selection.essential);
    Paths wanted = lacking(cached->commit, cached->listing, cached->selection.optional);
    // An optional file that is there would be read, so it must be sound.
    std::ranges::copy_if(wanted, std::back_inserter(needed),
                         [&](const std::string& path) { return is_there(cached->folder / path); });
    if (!needed.empty()) {
      if (settings_.offline) refuse_offline(quote(needed[0]) + " is missing or damaged there");
      return ask_hub(cached->commit, Retry::patiently);
    }
    wanted.insert(wanted.end(), cached->doubtful.begin(), cached->doubtful.end());
    try {
      if (!wanted.empty() && !settings_.offline) {
        return in_cache([&] { return ask_hub(cached->commit, Retry::never); });
      }
      if (!wanted.empty() && aim_ != Aim::offline)
        report_lack(observer_, id_, wanted, "HF_HUB_OFFLINE is set");
    } catch (const Error& error) {
      report_lack(observer_, id_, wanted, error.what());
    }
    if (aim_ == Aim::newest)
      notify(observer_, "HF_HUB_OFFLINE is set, so no update was looked for");
    return {cached->path()};
  }

 private:
  RepoCache cache() const { return {settings_.cache, id_.repo}; }

  [[noreturn]] void refuse_offline(std::string_view lack) const {
    if (aim_ == Aim::offline) {
      fail(ErrorKind::network, quote(id_.text()), " must be in ", quote(settings_.cache.string()),
           ", and ", lack, "; `weir pull` downloads it");
    }
    fail(ErrorKind::network, "HF_HUB_OFFLINE forbids a download of ", quote(id_.text()), " to ",
         quote(settings_.cache.string()), ", and ", lack, "; unset it, or choose from `weir list`");
  }

  /// Those of the paths that must be fetched. Each file is inspected once.
  Paths lacking(const std::string& commit, const Listing& listing, Paths paths) {
    const bool keeps_edits = aim_ == Aim::cached || settings_.offline;
    const Inspector inspector(
        settings_.records, observer_,
        aim_ == Aim::newest ? Inspector::Trust::nothing : Inspector::Trust::records);
    std::erase_if(paths, [&](const std::string& path) {
      const fs::path copy = cache().snapshot(commit) / path;
      const auto [known, is_new] = usable_.try_emplace(copy);
      if (!is_new) return known->second;
      const Condition condition = inspector.inspect(copy, path, listing.at(path));
      const bool is_kept = condition == Condition::edited && keeps_edits;
      if (is_kept) {
        notify(observer_, quote(path), " of ", id_.repo, " is not the hub's, and is used as you ",
               "edited it; `weir pull` brings the hub's back");
      }
      return known->second = condition == Condition::sound || is_kept;
    });
    return paths;
  }

  /// Fetches the small files, and leaves the weights for later.
  Location ask_hub(const std::string& commit, Retry retry) {
    const auto remote = std::make_shared<Remote>(id_, commit, settings_, observer_, retry);
    const Listing& listing = remote->listing();
    const fs::path folder = cache().snapshot(remote->commit());
    const Selection selection = select_files(id_, listing);
    Paths needed = lacking(remote->commit(), listing, selection.essential);
    Paths wanted = lacking(remote->commit(), listing, selection.optional);

    Paths small;
    for (Paths* paths : {&needed, &wanted}) {
      std::ranges::remove_copy_if(*paths, std::back_inserter(small), holds_weights);
      std::erase_if(*paths, std::not_fn(holds_weights));
    }
    remote->fetch(small, observer_);
    std::ranges::move(lacking(remote->commit(), listing, select_shards(id_, listing, folder)),
                      std::back_inserter(needed));
    std::erase_if(wanted,
                  [&](const std::string& path) { return std::ranges::count(needed, path); });
    // Only a model that could start as it was may start without them.
    if (retry == Retry::patiently)
      std::ranges::move(std::exchange(wanted, {}), std::back_inserter(needed));

    Location location{selection.entry.empty() ? folder : folder / selection.entry};
    for (const Paths& paths : {needed, wanted}) {
      for (const std::string& path : paths) location.remote.push_back(remote->preview(path));
    }
    for (const auto& file : location.remote) {
      // Whether the hub serves it must show now, while the model can still go without.
      if (retry == Retry::never) file->read(0, std::min<std::uint64_t>(file->size(), 1));
    }
    location.download = [remote, id = id_, needed, wanted](const Observer& observer) {
      in_cache([&] { remote->fetch(needed, observer); });
      try {
        in_cache([&] { remote->fetch(wanted, observer); });
      } catch (const Error& error) {
        report_lack(observer, id, wanted, error.what());
      }
      in_cache([&] { remote->adopt(); });
    };
    if (location.remote.empty()) std::exchange(location.download, {})(observer_);
    return location;
  }

  Settings settings_ = Settings::from_environment();
  const Observer& observer_;
  const Aim aim_;
  Id id_;
  std::map<fs::path, bool> usable_;
};

/// Nothing unless it has all its essential files, and its weights in their sizes.
std::optional<CachedModel> describe(const RepoCache& cache, const Id& id) {
  const std::optional<Snapshot> snapshot = Snapshot::find(cache, id);
  if (!snapshot) return std::nullopt;
  CachedModel model{id.text(), snapshot->path()};
  std::set<std::string> present;
  for (const Paths* paths : {&snapshot->selection.essential, &snapshot->selection.optional}) {
    for (const std::string& path : *paths) {
      const std::uint64_t size = snapshot->listing.at(path).size;
      const fs::path copy = snapshot->folder / path;
      if (holds_weights(path) ? has_size(copy, size) : fs::exists(copy)) {
        model.bytes += present.insert(path).second ? size : 0;
      } else if (paths == &snapshot->selection.essential) {
        return std::nullopt;
      }
    }
  }
  return model;
}

/// The ids of the downloaded models that "NAME[:QUANT][@REVISION]" may mean.
std::vector<std::string> match_bare_name(std::string_view name) {
  std::vector<std::string> ids;
  const std::optional<Id> wanted = parse_id(lower_case(concat("any/", name)));
  if (!wanted || name.find('/') != name.npos) return ids;
  const auto bare = [](const Id& id) { return id.repo.substr(id.repo.find('/')); };
  for (const CachedModel& model : list()) {
    const std::optional<Id> id = parse_id(lower_case(model.id));
    if (id && bare(*id) == bare(*wanted) && (wanted->quant.empty() || id->quant == wanted->quant) &&
        (name.find('@') == name.npos || id->revision == wanted->revision)) {
      ids.push_back(model.id);
    }
  }
  return ids;
}

}  // namespace

std::optional<std::string> find_id(std::string_view name) {
  std::error_code ignored;
  if (fs::exists(name, ignored)) return std::nullopt;
  if (const std::optional<Id> id = parse_id(name, Settings::from_environment().endpoint)) {
    // A file's name in a folder that exists is a mistyped path.
    const bool is_path =
        id->repo.ends_with(".gguf") || id->repo.ends_with(".safetensors") ||
        (name.starts_with(id->repo + '/') && fs::exists(*fs::path(name).begin(), ignored));
    return is_path ? std::nullopt : std::optional(std::string(name));
  }
  const std::vector<std::string> ids = match_bare_name(name);
  if (ids.size() > 1) {
    fail(ErrorKind::bad_model, "several downloaded models are called ", quote(name),
         "; name one of ", quote_all(ids));
  }
  return ids.empty() ? std::nullopt : std::optional(ids[0]);
}

Location locate(std::string_view id, const Observer& observer, bool offline) {
  const Search::Aim aim = offline ? Search::Aim::offline : Search::Aim::cached;
  return in_cache([&] { return Search(id, observer, aim).run(); });
}

Location locate_newest(std::string_view id, const Observer& observer) {
  return in_cache([&] { return Search(id, observer, Search::Aim::newest).run(); });
}

std::vector<CachedModel> list() {
  return in_cache([] {
    std::vector<CachedModel> models;
    for (const RepoCache& cache : RepoCache::all(Settings::from_environment().cache)) {
      for (const std::string& revision : cache.revisions()) {
        const std::optional<std::string> commit = cache.commit_of(revision);
        if (!commit) continue;
        const std::optional<Listing> saved = cache.saved_listing(*commit);
        const Listing listing = saved ? *saved : cache.files_present(*commit);
        std::vector<std::string> quants = gguf_quants(listing);
        if (has_safetensors(listing)) quants.emplace_back();
        for (const std::string& quant : quants) {
          if (auto model = describe(cache, {cache.repo(), quant, revision}))
            models.push_back(*model);
        }
      }
    }
    std::ranges::sort(models, {}, &CachedModel::id);
    return models;
  });
}

}  // namespace weir::hub
