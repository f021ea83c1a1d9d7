#include "hub/hub.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "hub/cache.h"
#include "hub/id.h"
#include "hub/remote.h"
#include "hub/selection.h"
#include "hub/settings.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

/// A cached model that can start.
struct Local {
  std::string commit;
  fs::path path;
  std::uint64_t bytes = 0;
  std::vector<std::string> missing_settings;
};

/// Not every version of `huggingface_hub` saves a listing. Without one, these are the files that
/// would change a model's replies, and that the repository may or may not have.
std::vector<std::string> doubtful_settings(const RepoCache& cache, const std::string& commit,
                                           const Listing& present) {
  std::vector<std::string> names = {"tokenizer_config.json", "generation_config.json"};
  if (!present.contains(names[0]) ||
      read_text_file(cache.snapshot(commit) / names[0]).find("\"chat_template\"") ==
          std::string::npos) {
    names.emplace_back("chat_template.jinja");
  }
  std::erase_if(names, [&](const std::string& name) {
    return present.contains(name) || cache.is_known_absent(commit, name);
  });
  return names;
}

std::optional<Local> find_local(const RepoCache& cache, const Id& id) {
  const std::optional<std::string> commit = cache.current_commit();
  if (!commit) return std::nullopt;
  const fs::path snapshot = cache.snapshot(*commit);
  const std::optional<Listing> saved = cache.saved_listing(*commit);
  const Listing listing = saved ? *saved : cache.files_present(*commit);

  Selection selection;
  try {
    selection = select_files(id, listing);
    const std::vector<std::string> shards = select_shards(id, listing, snapshot);
    selection.essential.insert(selection.essential.end(), shards.begin(), shards.end());
  } catch (const Error&) {
    return std::nullopt;  // The hub may know better, and if not, it gives the same error.
  }

  Local local{*commit, selection.entry.empty() ? snapshot : snapshot / selection.entry};
  const auto count_if_present = [&](const std::string& name) {
    const bool is_present = has_size(snapshot / name, listing.at(name).size);
    if (is_present) local.bytes += listing.at(name).size;
    return is_present;
  };
  if (!std::ranges::all_of(selection.essential, count_if_present)) return std::nullopt;
  for (const std::string& name : selection.settings) {
    if (!count_if_present(name)) local.missing_settings.push_back(name);
  }
  if (!saved && selection.entry.empty()) {
    if (!listing.contains("tokenizer.json")) return std::nullopt;
    local.missing_settings = doubtful_settings(cache, *commit, listing);
  }
  return local;
}

Id checked_id(std::string_view name) {
  if (std::optional<Id> id = parse_id(name)) return *id;
  fail(ErrorKind::invalid_argument, quote(name),
       " is not a hub id; write OWNER/NAME, or OWNER/NAME:QUANT for a GGUF file");
}

/// Runs `work`, and puts a failure of the file system into words.
auto in_cache(const auto& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::resources, "cannot use ", quote(error.path1().native()), ": ",
         error.code().message(), "; make room or mend its permissions, or set HF_HUB_CACHE to ",
         "another folder");
  }
}

fs::path fetch_newest(const Id& id, const Settings& settings, const Observer& observer,
                      Check check) {
  Remote remote(id, settings, observer, Retry::patiently);
  return remote.fetch(remote.newest_commit(), check);
}

/// Stays at the cached commit, since a newer one might mean new weights. The model can start
/// without these files, so a failure is only reported.
void complete_settings(const Id& id, const Local& local, const Settings& settings,
                       const Observer& observer) {
  std::string cause = "HF_HUB_OFFLINE is set";
  try {
    if (!settings.offline) {
      in_cache([&] {
        return Remote(id, settings, observer, Retry::never).fetch(local.commit, Check::size);
      });
      return;
    }
  } catch (const Error& error) {
    cause = error.what();
  }
  if (observer.notice) {
    observer.notice(concat("using the cached ", id.repo, " without ",
                           quote_all(local.missing_settings), ": ", cause));
  }
}

}  // namespace

bool is_id(std::string_view name) {
  const std::optional<Id> id = parse_id(name);
  return id && !id->repo.ends_with(".gguf") && !id->repo.ends_with(".safetensors");
}

fs::path resolve(std::string_view name, const Observer& observer) {
  return in_cache([&] {
    const Id id = checked_id(name);
    const Settings settings = Settings::from_environment();
    if (const std::optional<Local> local = find_local({settings.cache, id.repo}, id)) {
      if (!local->missing_settings.empty()) complete_settings(id, *local, settings, observer);
      return local->path;
    }
    if (settings.offline) {
      fail(ErrorKind::network, quote(name), " is not whole in ", quote(settings.cache.native()),
           ", and HF_HUB_OFFLINE forbids a download; unset it, or choose from `weir list`");
    }
    return fetch_newest(id, settings, observer, Check::size);
  });
}

fs::path pull(std::string_view name, const Observer& observer) {
  return in_cache([&] {
    const Id id = checked_id(name);
    const Settings settings = Settings::from_environment();
    if (!settings.offline) return fetch_newest(id, settings, observer, Check::hash);
    fs::path path = resolve(name, observer);
    if (observer.notice) observer.notice("HF_HUB_OFFLINE is set, so no update was looked for");
    return path;
  });
}

std::vector<CachedModel> list() {
  return in_cache([] {
    std::vector<CachedModel> models;
    for (const RepoCache& cache : RepoCache::all(Settings::from_environment().cache)) {
      const std::optional<std::string> commit = cache.current_commit();
      if (!commit) continue;
      const Listing listing = cache.saved_listing(*commit).value_or(cache.files_present(*commit));
      std::vector<std::string> quants = gguf_quants(listing);
      if (has_safetensors(listing)) quants.emplace_back();
      for (const std::string& quant : quants) {
        if (const std::optional<Local> local = find_local(cache, {cache.repo(), quant})) {
          const std::string id = concat(cache.repo(), quant.empty() ? "" : ":", quant);
          models.push_back({id, local->path, local->bytes});
        }
      }
    }
    std::ranges::sort(models, {}, &CachedModel::id);
    return models;
  });
}

}  // namespace weir::hub
