// What Linux says in /proc and /sys. A `root` or `sysfs` lets a test stand in for them.
#pragma once

#include <string_view>

#include "os/system.h"

namespace weir::system {

/// The first number of a file, or the one after `key`. There is none if the file says "max".
std::optional<std::int64_t> read_number(const std::filesystem::path& path,
                                        std::string_view key = {});

/// This process's cgroup folders and their ancestors, any of which can limit it.
std::vector<std::filesystem::path> cgroups(const std::filesystem::path& root,
                                           std::string_view controller);

std::uint64_t available_memory(const std::filesystem::path& root);
std::uint64_t dependable_memory(const std::filesystem::path& root);
std::vector<CacheGroup> cache_groups(const std::vector<int>& cpus,
                                     const std::filesystem::path& sysfs);

}  // namespace weir::system
