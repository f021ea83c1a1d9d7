#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/format.h"
#include "os/linux/procfs.h"
#include "support/testing.h"

namespace weir {
namespace {

TEST(System, TheTightestCgroupLimitsMemory) {
  const test::TemporaryFolder root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/a/b", "sys/fs/cgroup/memory"}) {
    std::filesystem::create_directories(root.path() / folder);
  }
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(system::available_memory(root.path()), 8000 * 1024);

  root.write("sys/fs/cgroup/a/memory.max", "5000\n");
  root.write("sys/fs/cgroup/a/memory.stat", "anon 1200\nfile 3000\n");
  EXPECT_EQ(system::available_memory(root.path()), 3800);

  root.write("proc/self/cgroup", "5:cpu,cpuacct:/x\n4:memory:/seen/only/by/the/host\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "cache 5\ntotal_rss 100\n");
  EXPECT_EQ(system::available_memory(root.path()), 600);
}

TEST(System, CpusAreGroupedByNodeAndCache) {
  const test::TemporaryFolder sysfs;
  // As Linux numbers them: every core's first hardware thread, and then every core's second.
  for (int cpu = 0; cpu < 16; ++cpu) {
    const int core = cpu % 8;
    const std::string at = concat("devices/system/cpu/cpu", cpu, '/');
    for (const char* folder : {core < 4 ? "node2" : "node0", "cache/index3", "topology"}) {
      std::filesystem::create_directories(sysfs.path() / at / folder);
    }
    sysfs.write(at + "cache/index3/shared_cpu_list", concat(core / 2 * 2, '-', core / 2 * 2 + 1));
    sysfs.write(at + "topology/thread_siblings_list", concat(core, ',', core + 8));
  }
  std::vector<std::tuple<int, int, std::vector<int>>> found;
  for (const auto& [node, cores, cpus] :
       system::cache_groups({0, 1, 2, 6, 8, 9, 15}, sysfs.path())) {
    found.emplace_back(node, cores, cpus);
  }
  EXPECT_EQ(found, (decltype(found){{0, 2, {6, 15}}, {2, 2, {0, 1, 8, 9}}, {2, 1, {2}}}));
}

TEST(System, DependableMemoryIgnoresWhatIsFree) {
  const test::TemporaryFolder root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup"}) {
    std::filesystem::create_directories(root.path() / folder);
  }
  root.write("proc/meminfo", "MemTotal: 8000 kB\nMemAvailable: 10 kB\n");
  root.write("proc/self/cgroup", "0::/\n");
  EXPECT_EQ(system::dependable_memory(root.path()), 6000 * 1024);
  root.write("sys/fs/cgroup/memory.max", "8000\n");
  root.write("sys/fs/cgroup/memory.stat", "anon 7000\n");
  EXPECT_EQ(system::dependable_memory(root.path()), 7000);
}

TEST(System, DiscardedMemoryDoesNotReturnInAHugePage) {
  constexpr std::size_t mib = 1 << 20;
  const auto memory = system::reserve_pages(8 * mib);
  std::fill_n(memory.get(), 8 * mib, std::byte{1});
  // MADV_COLLAPSE does at once what the kernel would do within minutes.
  const auto collapse = [&](int part) { return ::madvise(memory.get() + part * mib, 2 * mib, 25); };
  if (collapse(6) != 0) GTEST_SKIP() << "this system makes no huge pages on demand";

  system::discard_pages(memory.get() + mib, 4 * mib);
  for (const int part : {0, 2, 4}) collapse(part);
  std::vector<unsigned char> resident(4 * mib / ::sysconf(_SC_PAGESIZE));
  ASSERT_EQ(::mincore(memory.get() + mib, 4 * mib, resident.data()), 0);
  EXPECT_EQ(std::ranges::count_if(resident, [](int flags) { return flags & 1; }), 0);
  EXPECT_EQ(memory.get()[5 * mib], std::byte{1});
}

}  // namespace
}  // namespace weir
