// An input is a model's id, a Link header and a page of a listing, with zero bytes between. The
// page is also tried as each other JSON that the hub or its cache holds. No name may lead out of
// the cache, and a listing must come back as it was saved.
#include "fuzz/fuzz.h"
#include "hub/listing.h"
#include "hub/selection.h"

namespace {

using namespace weir;
using namespace weir::hub;

void require_inside(const std::filesystem::path& path) {
  if (path.is_absolute() || std::ranges::count(path, "..") > 0) std::abort();
}

void choose(const Id& id, const Listing& listing) try {
  require_inside(id.repo);
  require_inside(id.revision);
  for (const auto& [path, file] : listing) {
    require_inside(path);
    require_inside(file.blob());
  }
  const std::string saved = format_saved_listing(listing);
  if (format_saved_listing(parse_saved_listing(saved).value()) != saved) std::abort();

  gguf_quants(listing);
  const Selection selection = select_files(id, listing);
  for (const auto& paths : {selection.essential, selection.optional}) {
    for (const std::string& path : paths) {
      if (!listing.contains(path)) std::abort();
    }
  }
  fuzz::accept();
} catch (const Error& error) {
  fuzz::require_refusal(error, ErrorKind::bad_model);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view json(data, size);
  const Id id = parse_id(fuzz::take(json)).value_or(Id{"a/b"});
  const std::string_view links = fuzz::take(json);
  if (links.find(parse_next_link(links)) == links.npos) std::abort();

  parse_shard_names(json);
  try {
    if (const auto saved = parse_saved_listing(json)) {
      choose(id, *saved);
    } else if (json.starts_with('{')) {
      require_inside(parse_commit(json));
      fuzz::accept();
    } else {
      Listing listing;
      parse_tree_page(json, listing);
      choose(id, listing);
    }
  } catch (const Error& error) {
    const bool gated = error.kind() == ErrorKind::hub_refused;
    fuzz::require_refusal(error, gated ? ErrorKind::hub_refused : ErrorKind::network);
  }
  return 0;
}
