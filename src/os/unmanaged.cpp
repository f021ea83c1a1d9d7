// On macOS and Windows, Weir leaves its heaps and the places of its threads to the system.
#include "os/system.h"

namespace weir::system {

std::optional<std::uint64_t> address_space() { return std::nullopt; }
void share_one_heap_if_limited() {}
void keep_heaps_small() {}
void trim_heaps() {}
bool forget_peak_memory() { return false; }

std::vector<int> allowed_cpus() { return {}; }
std::vector<CacheGroup> cache_groups() { return {}; }
void confine_thread(const std::vector<int>& /*cpus*/) {}
std::vector<CpuSettings> cpu_settings(const std::filesystem::path& /*sysfs*/) { return {}; }

}  // namespace weir::system
