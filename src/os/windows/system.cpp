#include "os/system.h"

#include <algorithm>

#include "os/windows/win32.h"

// clang-format off
#include <psapi.h>  // It needs windows.h first.
// clang-format on

namespace weir::system {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes, int /*node*/) {
  void* start =
      ::VirtualAlloc(nullptr, std::max<std::size_t>(bytes, 1), MEM_RESERVE, PAGE_NOACCESS);
  if (!start) fail_to_reserve(bytes, "no address space is left");
  return {static_cast<std::byte*>(start),
          [=](std::byte*) { ::VirtualFree(start, 0, MEM_RELEASE); }};
}

void commit_pages(void* memory, std::size_t bytes) {
  if (bytes > 0 && !::VirtualAlloc(memory, bytes, MEM_COMMIT, PAGE_READWRITE))
    fail_to_reserve(bytes, "the memory and the paging file are full");
}

// To unlock pages that are not locked takes them out of the working set.
void discard_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t page = 4096;
  if (!std::align(page, page, memory, bytes)) return;
  ::VirtualAlloc(memory, bytes / page * page, MEM_RESET, PAGE_READWRITE);
  ::VirtualUnlock(memory, bytes / page * page);
}

void read_ahead(int /*descriptor*/, std::uint64_t /*offset*/, std::uint64_t /*count*/) {}

// "Page file" is Windows' name here for what can still be committed.
std::uint64_t available_memory() {
  const MEMORYSTATUSEX status = memory_status();
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

std::uint64_t dependable_memory() { return memory_status().ullTotalPhys / 4 * 3; }

std::uintptr_t stack_end() {
  ULONG_PTR low = 0, high = 0;
  ::GetCurrentThreadStackLimits(&low, &high);
  return low;
}

std::uint64_t peak_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

int usable_cores() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  ::GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> records(size);
  if (!::GetLogicalProcessorInformationEx(RelationProcessorCore,
                                          reinterpret_cast<Record*>(records.data()), &size)) {
    return 1;
  }
  // A mask covers one group of up to 64 CPUs, so it counts only if it has been narrowed.
  DWORD_PTR allowed = 0, all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  int cores = 0;
  for (std::size_t at = 0; at < size;) {
    const auto* core = reinterpret_cast<const Record*>(&records[at]);
    const GROUP_AFFINITY& cpus = core->Processor.GroupMask[0];
    cores += allowed == all || (cpus.Group == 0 && (cpus.Mask & allowed) != 0);
    at += core->Size;
  }
  return std::max(cores, 1);
}

}  // namespace weir::system
