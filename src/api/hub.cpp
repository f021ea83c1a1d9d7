#include "weir/hub.h"

#include "api/model_parts.h"
#include "api/setup.h"
#include "base/error.h"
#include "checkpoint/drafter.h"
#include "checkpoint/file_names.h"

namespace weir {
namespace {

void check_that_it_runs(std::string_view id, const hub::Location& location) try {
  const bool is_part_of_another = is_gguf_companion(location.path.string()) ||
                                  checkpoint::open_drafter(location.path, *api::files_at(location));
  if (is_part_of_another) return;
  const api::Setup setup(Model::Parts::open(id, location), {.streams = 1, .draft = Draft::none}, {},
                         api::Setup::When::ever);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::bad_model && error.kind() != ErrorKind::resources) throw;
  fail(error.kind(), error.what(), " (`weir pull --force` downloads it all the same)");
}

}  // namespace

std::filesystem::path pull(std::string_view id, const Observer& observer, bool force) {
  const hub::Location location =
      hub::locate_newest(hub::find_id(id).value_or(std::string(id)), observer);
  if (location.download) {
    if (!force) check_that_it_runs(id, location);
    location.download(observer);
  }
  return location.path;
}

std::vector<CachedModel> cached_models() { return hub::list(); }

std::uint64_t remove_model(std::string_view id,
                           const std::function<void(const std::string&, std::uint64_t)>& confirm) {
  return hub::remove(id, confirm);
}

}  // namespace weir
