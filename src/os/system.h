// The system's memory and processors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::system {

constexpr int any_node = -1;

/// Address space, of which a part may be used once it is committed. Only Windows needs that step,
/// and it counts what is committed against a limit for the whole machine.
std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes, int node = any_node);
void commit_pages(void* memory, std::size_t bytes);

[[noreturn]] void fail_to_reserve(
    std::size_t bytes, std::string_view cause,
    std::string_view way_out = "try a smaller --context, or --quant q4");

/// Zeroed address space that takes memory only as it is touched, in huge pages where it can, and on
/// that NUMA node while it has room.
std::shared_ptr<std::byte> reserve_pages(std::size_t bytes, int node = any_node);

/// Gives back the memory of the whole pages within a part of a reservation. They stay committed.
void discard_pages(void* memory, std::size_t bytes);

/// Starts to read a part of a file into the page cache, if the system can.
void read_ahead(int descriptor, std::uint64_t offset, std::uint64_t count);

/// Under `ulimit -v` or `-d`: the bytes that this process can still reserve, less a margin for
/// stacks, heaps and the gaps between reservations.
std::optional<std::uint64_t> address_space();

/// Keeps the C library from reserving a heap for each thread, if address space is limited.
void share_one_heap_if_limited();

/// Has large blocks go back to the system as they are freed, and small ones share a few heaps.
void keep_heaps_small();

/// Gives the heaps' free memory back to the system. It may take some milliseconds.
void trim_heaps();

/// Bytes that this process can take without swapping, or passing a cgroup's limit or a `ulimit`.
std::uint64_t available_memory();

/// Bytes that a process can count on, whatever is free now: three quarters of the machine's memory,
/// seven eighths of its cgroup's limit, all of `ulimit -m`, or most of `-v` and `-d`.
std::uint64_t dependable_memory();

/// The lowest address of this thread's stack, or 0 if it is not known.
std::uintptr_t stack_end();

/// Whether a recursion must stop here. A thread on a Mac has a sixteenth of the usual stack.
bool is_stack_short();

/// The most memory that this process has held, since it began or since `forget_peak_memory`.
std::uint64_t peak_memory();

/// Returns whether the system could.
bool forget_peak_memory();

/// Physical cores that this process may use, given its affinity mask and its cgroup's quota. On a
/// Mac, only the performance cores count.
int usable_cores();

/// Logical CPUs that share a NUMA node and their last cache.
struct CacheGroup {
  int node = 0;
  int cores = 0;  ///< Physical ones.
  std::vector<int> cpus;
};

/// The CPUs of this thread's affinity mask, or none where Weir leaves its threads to the system.
std::vector<int> allowed_cpus();

/// Of those CPUs, by node.
std::vector<CacheGroup> cache_groups();

/// Keeps this thread on those CPUs, if there are any and the system allows it.
void confine_thread(const std::vector<int>& cpus);

#ifdef __aarch64__
/// The extensions that every core has.
struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
};

ArmFeatures arm_features();
#endif

/// How fast the system lets one logical CPU run. A virtual machine seldom says.
struct CpuSettings {
  int cpu = 0;
  std::optional<std::string> governor;
  std::optional<std::int64_t> min_khz;
  std::optional<std::int64_t> max_khz;

  bool operator==(const CpuSettings&) const = default;
};

/// One for each of `allowed_cpus`.
std::vector<CpuSettings> cpu_settings(const std::filesystem::path& sysfs);

}  // namespace weir::system
