#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "base/format.h"
#include "os/linux/procfs.h"

namespace weir::system {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
  }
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

std::vector<CacheGroup> cache_groups() { return cache_groups(allowed_cpus(), "/sys"); }

void confine_thread(const std::vector<int>& cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (!cpus.empty()) ::sched_setaffinity(0, sizeof set, &set);
}

int usable_cores() {
  int cores = physical_cores();
  for (const fs::path& cgroup : cgroups("/", "cpu")) {
    // Rounded down: a thread that is throttled in mid-task holds up all the others.
    if (const auto quota = cpu_quota(cgroup)) cores = std::min(cores, static_cast<int>(*quota));
  }
  return std::max(cores, 1);
}

#ifdef __aarch64__
ArmFeatures arm_features() {
  return {.dotprod = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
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

}  // namespace weir::system
