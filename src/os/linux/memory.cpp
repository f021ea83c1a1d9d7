#include <fcntl.h>
#include <linux/mempolicy.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "os/linux/procfs.h"
#include "os/process.h"

namespace weir::system {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t huge_page = 2 << 20;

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

std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes, int node) {
  const bool huge = bytes >= huge_page;
  // Room to align both ends, since `discard_pages` gives advice on whole huge pages.
  const std::size_t length = huge ? bytes + 2 * huge_page : std::max<std::size_t>(bytes, 1);
  void* mapping = ::mmap(nullptr, length, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    const char* cause = std::strerror(errno);
    if (!address_limit(false)) fail_to_reserve(bytes, cause);
    fail_to_reserve(bytes, cause, "raise `ulimit -v` and `-d`, or set a small --cache-size");
  }
  if (node != any_node) {
    std::vector<std::uint64_t> nodes(node / 64 + 2);
    nodes[node / 64] = std::uint64_t{1} << node % 64;
    ::syscall(SYS_mbind, mapping, length, MPOL_PREFERRED, nodes.data(), 64 * nodes.size(), 0);
  }
  void* start = mapping;
  if (huge) {
    std::size_t space = length;
    std::align(huge_page, bytes, start, space);
    ::madvise(start, bytes, MADV_HUGEPAGE);
  }
  return {static_cast<std::byte*>(start), [=](std::byte*) { ::munmap(mapping, length); }};
}

void commit_pages(void* /*memory*/, std::size_t /*bytes*/) {}

void discard_pages(void* memory, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (!std::align(page, page, memory, bytes)) return;
  bytes = bytes / page * page;
  ::madvise(memory, bytes, MADV_DONTNEED);
  // Linux mends a huge page that has a hole, in its own time, and so takes the memory again.
  for (std::byte* edge :
       {static_cast<std::byte*>(memory), static_cast<std::byte*>(memory) + bytes}) {
    if (const std::size_t offset = reinterpret_cast<std::uintptr_t>(edge) % huge_page) {
      ::madvise(edge - offset, huge_page, MADV_NOHUGEPAGE);
    }
  }
}

void read_ahead(int descriptor, std::uint64_t offset, std::uint64_t count) {
  constexpr std::uint64_t most = 128 << 10;  // Linux cuts a request down to the disk's usual size.
  for (const std::uint64_t end = offset + count; offset < end; offset += most) {
    ::posix_fadvise(descriptor, static_cast<off_t>(offset),
                    static_cast<off_t>(std::min(most, end - offset)), POSIX_FADV_WILLNEED);
  }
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

std::uint64_t available_memory() { return available_memory("/"); }
std::uint64_t dependable_memory() { return dependable_memory("/"); }

std::uintptr_t stack_end() {
#ifndef __GLIBC__
  if (::gettid() == ::getpid()) return 0;  // Of the main stack, musl gives only what is in use.
#endif
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return 0;
  void* end = nullptr;
  std::size_t size = 0;
  ::pthread_attr_getstack(&attributes, &end, &size);
  ::pthread_attr_destroy(&attributes);
  return reinterpret_cast<std::uintptr_t>(end);
}

std::uint64_t peak_memory() {
  if (const auto kib = read_number("/proc/self/status", "VmHWM:")) return *kib * 1024;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

bool forget_peak_memory() {
  constexpr char reset_peak = '5';  // See proc(5).
  return (std::ofstream("/proc/self/clear_refs") << reset_peak).flush().good();
}

fs::path executable() { return "/proc/self/exe"; }

}  // namespace weir::system
