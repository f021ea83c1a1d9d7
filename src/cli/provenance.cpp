#include "cli/provenance.h"

#include <fmt/format.h>

#include <fstream>
#include <optional>

#include "base/error.h"
#include "base/math.h"
#include "os/process.h"
#include "weir/engine.h"

namespace weir::cli {
namespace {

std::optional<std::string> digest_of_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::uint64_t digest = 0;
  for (std::uint64_t word = 0; file; word = 0) {
    file.read(reinterpret_cast<char*>(&word), sizeof word);
    digest = math::random_bits(digest, word);
  }
  return hex_digest(digest);
}

}  // namespace

std::string hex_digest(std::uint64_t digest) { return fmt::format("{:016x}", digest); }

Json describe_build() {
  return Json::object({{"version", version()},
                       {"compiler", WEIR_COMPILER},
                       {"digest", digest_of_file(system::executable())}});
}

Telemetry::Telemetry(std::filesystem::path sysfs, bool required)
    : sysfs_(std::move(sysfs)), required_(required), first_(system::cpu_settings(sysfs_)) {
  if (!required_) return;
  if (first_.empty()) {
    fail(ErrorKind::resources,
         "this system does not say which CPUs are in use; measure without --require-telemetry");
  }
  for (const system::CpuSettings& cpu : first_) {
    if (cpu.governor && cpu.min_khz && cpu.max_khz) continue;
    fail(ErrorKind::resources, quote(sysfs_.string()),
         " lacks the governor or frequency limits of ", "CPU ", cpu.cpu,
         "; give --sysfs, or measure without --require-telemetry");
  }
}

Telemetry::Reading Telemetry::read() const {
  Reading reading = system::cpu_settings(sysfs_);
  if (required_ && reading != first_) {
    fail(ErrorKind::resources,
         "the CPUs' affinity, governor or frequency limits changed during the measurement; "
         "hold them still, or measure without --require-telemetry");
  }
  return reading;
}

Json Telemetry::describe(const Reading& reading) {
  std::vector<Json> cpus;
  for (const system::CpuSettings& cpu : reading) {
    cpus.push_back(Json::object({{"cpu", cpu.cpu},
                                 {"governor", cpu.governor},
                                 {"min_khz", cpu.min_khz},
                                 {"max_khz", cpu.max_khz}}));
  }
  return cpus;
}

}  // namespace weir::cli
