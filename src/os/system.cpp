#include "os/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __linux__
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"

namespace weir::system {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t huge_page = 2 << 20;

/// The first number of a file, or the one after `key`. There is none if the file says "max".
std::optional<std::int64_t> read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  std::int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// This process's cgroup folders and their ancestors, any of which can limit it. Version 2 has one
/// hierarchy; version 1 has one for each controller.
std::vector<fs::path> cgroups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() &&
        concat(',', names, ',').find(concat(',', controller, ',')) == names.npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / names);
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

fs::path cpu_folder(const fs::path& sysfs, int cpu) {
  return sysfs / concat("devices/system/cpu/cpu", cpu);
}

int node_of(const fs::path& cpu) {
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator(cpu, ignored)) {
    const std::string name = entry.filename();
    int node = 0;
    if (name.starts_with("node") &&
        std::from_chars(name.data() + 4, name.data() + name.size(), node).ec == std::errc()) {
      return node;
    }
  }
  return 0;
}

int physical_cores() {
  int cores = 0;
  for (const CacheGroup& group : cache_groups()) cores += group.cores;
  return cores > 0 ? cores : static_cast<int>(std::thread::hardware_concurrency());
}

/// The cores' worth of time that one cgroup may use, if it is limited.
std::optional<double> cpu_quota(const fs::path& cgroup) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::int64_t physical_memory(const fs::path& root) {
  const auto kib = read_number(root / "proc/meminfo", "MemTotal:");
  return kib ? *kib * 1024 : ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
}

std::optional<std::int64_t> memory_limit(const fs::path& cgroup) {
  const auto limit = read_number(cgroup / "memory.max");
  return limit ? limit : read_number(cgroup / "memory.limit_in_bytes");
}

/// With `less_used`, what is left of it.
std::optional<std::uint64_t> address_limit(bool less_used) {
  std::optional<std::uint64_t> least;
  for (const auto& [resource, key] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const std::uint64_t used =
        less_used ? read_number("/proc/self/status", key).value_or(0) << 10 : 0;
    const std::uint64_t left = limit.rlim_cur - std::min<std::uint64_t>(limit.rlim_cur, used);
    least = std::min(least.value_or(left), left);
  }
  return least;
}

std::uint64_t less_margin(std::uint64_t space) {
  return space - std::min(space, space / 16 + (128 << 20));
}

/// Linux does not enforce `ulimit -m`, but it is how a user or a batch system says what to take.
std::uint64_t within_ulimit(std::int64_t bytes) {
  rlimit resident{.rlim_cur = RLIM_INFINITY};
  ::getrlimit(RLIMIT_RSS, &resident);
  return std::min<std::uint64_t>(std::max<std::int64_t>(bytes, 0), resident.rlim_cur);
}

}  // namespace

std::shared_ptr<std::byte> reserve_pages(std::size_t bytes, [[maybe_unused]] int node) {
  const bool huge = bytes >= huge_page;
  // Room to align both ends, since `discard_pages` gives advice on whole huge pages.
  const std::size_t length = huge ? bytes + 2 * huge_page : std::max<std::size_t>(bytes, 1);
  void* mapping = ::mmap(nullptr, length, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    const char* cause = std::strerror(errno);
    fail(ErrorKind::resources, "cannot reserve ", format_bytes(bytes), " of memory: ", cause,
         address_limit(false) ? "; raise `ulimit -v` and `-d`, or set a small --cache-size"
                              : "; try a smaller --context, or --quant q4");
  }
#ifdef __linux__
  if (node != any_node) {
    std::vector<std::uint64_t> nodes(node / 64 + 2);
    nodes[node / 64] = std::uint64_t{1} << node % 64;
    ::syscall(SYS_mbind, mapping, length, MPOL_PREFERRED, nodes.data(), 64 * nodes.size(), 0);
  }
#endif
  void* start = mapping;
  if (huge) {
    std::size_t space = length;
    std::align(huge_page, bytes, start, space);
#ifdef MADV_HUGEPAGE
    ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
  }
  return {static_cast<std::byte*>(start), [=](std::byte*) { ::munmap(mapping, length); }};
}

void discard_pages(void* memory, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (!std::align(page, page, memory, bytes)) return;
  bytes = bytes / page * page;
  ::madvise(memory, bytes, MADV_DONTNEED);
#ifdef MADV_NOHUGEPAGE
  // Linux mends a huge page that has a hole, in its own time, and so takes the memory again.
  for (std::byte* edge :
       {static_cast<std::byte*>(memory), static_cast<std::byte*>(memory) + bytes}) {
    if (const std::size_t offset = reinterpret_cast<std::uintptr_t>(edge) % huge_page) {
      ::madvise(edge - offset, huge_page, MADV_NOHUGEPAGE);
    }
  }
#endif
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
  }
#endif
  return cpus;
}

std::vector<CacheGroup> cache_groups(const std::vector<int>& cpus, const fs::path& sysfs) {
  // A cache and a core are each named by the first of their CPUs.
  std::map<std::pair<int, std::int64_t>, CacheGroup> found;
  std::set<std::int64_t> cores;
  for (const int cpu : cpus) {
    const fs::path folder = cpu_folder(sysfs, cpu);
    const int node = node_of(folder);
    CacheGroup& group =
        found[{node, read_number(folder / "cache/index3/shared_cpu_list").value_or(0)}];
    group.node = node;
    group.cpus.push_back(cpu);
    group.cores +=
        cores.insert(read_number(folder / "topology/thread_siblings_list").value_or(cpu)).second;
  }
  std::vector<CacheGroup> groups;
  groups.reserve(found.size());
  for (auto& [name, group] : found) groups.push_back(std::move(group));
  return groups;
}

void confine_thread([[maybe_unused]] const std::vector<int>& cpus) {
#ifdef __linux__
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (!cpus.empty()) ::sched_setaffinity(0, sizeof set, &set);
#endif
}

void read_ahead([[maybe_unused]] int descriptor, [[maybe_unused]] std::uint64_t offset,
                [[maybe_unused]] std::uint64_t count) {
#ifdef __linux__
  constexpr std::uint64_t most = 128 << 10;  // Linux cuts a request down to the disk's usual size.
  for (const std::uint64_t end = offset + count; offset < end; offset += most) {
    ::posix_fadvise(descriptor, static_cast<off_t>(offset),
                    static_cast<off_t>(std::min(most, end - offset)), POSIX_FADV_WILLNEED);
  }
#endif
}

int usable_cores() {
  int cores = physical_cores();
  for (const fs::path& cgroup : cgroups("/", "cpu")) {
    // Rounded down: a thread that is throttled in mid-task holds up all the others.
    if (const auto quota = cpu_quota(cgroup)) cores = std::min(cores, static_cast<int>(*quota));
  }
  return std::max(cores, 1);
}

std::optional<std::uint64_t> address_space() {
  const std::optional<std::uint64_t> left = address_limit(true);
  return left ? std::optional(less_margin(*left)) : std::nullopt;
}

#ifdef __GLIBC__
void share_one_heap_if_limited() {
  if (address_limit(false)) ::mallopt(M_ARENA_MAX, 1);
}

// Left to itself, glibc learns from each large request to keep that much in every thread's heap.
void keep_heaps_small() {
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  if (!address_limit(false)) ::mallopt(M_ARENA_MAX, 8);
}

void trim_heaps() { ::malloc_trim(0); }
#else
void share_one_heap_if_limited() {}
void keep_heaps_small() {}
void trim_heaps() {}
#endif

std::uint64_t available_memory(const fs::path& root) {
  std::int64_t bytes = physical_memory(root) / 4 * 3;
  if (const auto kib = read_number(root / "proc/meminfo", "MemAvailable:")) bytes = *kib * 1024;
  for (const fs::path& cgroup : cgroups(root, "memory")) {
    const auto limit = memory_limit(cgroup);
    if (!limit) continue;
    // The group's page cache does not count: the kernel drops it before it enforces the limit.
    auto held = read_number(cgroup / "memory.stat", "anon");
    if (!held) held = read_number(cgroup / "memory.stat", "total_rss");
    bytes = std::min(bytes, *limit - held.value_or(0));
  }
  return std::min(within_ulimit(bytes), address_limit(true).value_or(UINT64_MAX));
}

std::uint64_t dependable_memory(const fs::path& root) {
  std::int64_t bytes = physical_memory(root) / 4 * 3;
  for (const fs::path& cgroup : cgroups(root, "memory")) {
    if (const auto limit = memory_limit(cgroup)) bytes = std::min(bytes, *limit / 8 * 7);
  }
  return std::min(within_ulimit(bytes),
                  less_margin(address_limit(false).value_or(UINT64_MAX)) / 8 * 7);
}

#ifdef __aarch64__
ArmFeatures arm_features() {
#if defined(__linux__)
  return {.dotprod = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#elif defined(__APPLE__)
  const auto has = [](const char* name) {
    int value = 0;
    std::size_t size = sizeof value;
    return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  return {.dotprod = has("hw.optional.arm.FEAT_DotProd"), .i8mm = has("hw.optional.arm.FEAT_I8MM")};
#else
  return {};
#endif
}
#endif

std::vector<CpuSettings> cpu_settings(const fs::path& sysfs) {
  std::vector<CpuSettings> settings;
  for (const int cpu : allowed_cpus()) {
    const fs::path folder = cpu_folder(sysfs, cpu) / "cpufreq";
    std::string governor;
    std::ifstream(folder / "scaling_governor") >> governor;
    settings.push_back({.cpu = cpu,
                        .governor = governor.empty() ? std::nullopt : std::optional(governor),
                        .min_khz = read_number(folder / "scaling_min_freq"),
                        .max_khz = read_number(folder / "scaling_max_freq")});
  }
  return settings;
}

std::uint64_t peak_memory() {
  if (const auto kib = read_number("/proc/self/status", "VmHWM:")) return *kib * 1024;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

bool forget_peak_memory() {
  constexpr char reset_peak = '5';  // See proc(5).
  return (std::ofstream("/proc/self/clear_refs") << reset_peak).flush().good();
}

fs::path executable() { return "/proc/self/exe"; }

}  // namespace weir::system
