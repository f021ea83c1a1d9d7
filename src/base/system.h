// What Weir asks of the operating system. Every Linux-only call is in system.cpp, with a fallback.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

namespace weir::system {

/// Zeroed address space that takes memory only as it is touched, in huge pages where it can.
std::shared_ptr<std::byte> reserve_pages(std::size_t bytes);

/// Physical cores that this process may use, given its affinity mask and its cgroup's quota.
int usable_cores();

/// Bytes that this process can take without swapping or passing its cgroup's limit.
/// `root` stands in for "/", where /proc and /sys are read.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace weir::system
