#include "weir/hub.h"

#include "hub/hub.h"

namespace weir {

std::filesystem::path pull(std::string_view id, const Observer& observer) {
  return hub::pull(id, observer);
}

std::vector<CachedModel> cached_models() { return hub::list(); }

}  // namespace weir
