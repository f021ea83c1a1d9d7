#include "os/system.h"

#include <fcntl.h>
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "os/process.h"

namespace weir::system {
namespace {

/// 0 if there is no such value. One of 32 bits fills the low half.
std::uint64_t kernel_value(const char* name) {
  std::uint64_t value = 0;
  std::size_t size = sizeof value;
  return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

void* map_zeros(void* at, std::size_t bytes, int flags) {
  return ::mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | flags, -1, 0);
}

}  // namespace

std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes, int /*node*/) {
  const std::size_t length = std::max<std::size_t>(bytes, 1);
  void* start = map_zeros(nullptr, length, 0);
  if (start == MAP_FAILED) fail_to_reserve(bytes, std::strerror(errno));
  return {static_cast<std::byte*>(start), [=](std::byte*) { ::munmap(start, length); }};
}

void commit_pages(void* /*memory*/, std::size_t /*bytes*/) {}

// After MADV_DONTNEED the pages would still count as this process's.
void discard_pages(void* memory, std::size_t bytes) {
  if (!std::align(vm_page_size, vm_page_size, memory, bytes)) return;
  map_zeros(memory, bytes / vm_page_size * vm_page_size, MAP_FIXED);
}

void read_ahead(int descriptor, std::uint64_t offset, std::uint64_t count) {
  radvisory advice{.ra_offset = static_cast<off_t>(offset),
                   .ra_count = static_cast<int>(std::min<std::uint64_t>(count, INT_MAX))};
  ::fcntl(descriptor, F_RDADVISE, &advice);
}

// macOS keeps few pages free. In use are programs' own, wired and compressed ones; files' are not.
std::uint64_t available_memory() {
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  static const host_t host = ::mach_host_self();
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return dependable_memory();
  }
  const std::uint64_t used = (std::uint64_t{pages.internal_page_count} + pages.wire_count +
                              pages.compressor_page_count - pages.purgeable_count) *
                             vm_kernel_page_size;
  const std::uint64_t total = kernel_value("hw.memsize");
  return total - std::min(total, used);
}

std::uint64_t dependable_memory() { return kernel_value("hw.memsize") / 4 * 3; }

std::uintptr_t stack_end() {
  const pthread_t self = ::pthread_self();
  return reinterpret_cast<std::uintptr_t>(::pthread_get_stackaddr_np(self)) -
         ::pthread_get_stacksize_np(self);
}

std::uint64_t peak_memory() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// Level 0 is the fastest kind. A step would wait for its share on an efficiency core.
int usable_cores() {
  return std::max(static_cast<int>(kernel_value("hw.perflevel0.physicalcpu")), 1);
}

ArmFeatures arm_features() {
  return {.dotprod = kernel_value("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = kernel_value("hw.optional.arm.FEAT_I8MM") != 0};
}

std::filesystem::path executable() {
  std::array<char, PATH_MAX> path{};
  std::uint32_t size = path.size();
  ::_NSGetExecutablePath(path.data(), &size);
  return path.data();
}

}  // namespace weir::system
