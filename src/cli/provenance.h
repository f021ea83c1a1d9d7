// What a figure of `weir bench` depends on, besides its options.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "json/json.h"
#include "os/system.h"

namespace weir::cli {

/// Sixteen hexadecimal digits.
std::string hex_digest(std::uint64_t digest);

/// The version, the compiler, and a digest of the running program.
Json describe_build();

/// Reads the settings of the CPUs that this process may use.
class Telemetry {
 public:
  using Reading = std::vector<system::CpuSettings>;

  Telemetry(std::filesystem::path sysfs, bool required);

  /// If it is required, throws unless the reading is whole and the same as the first.
  Reading read() const;

  static Json describe(const Reading& reading);

 private:
  std::filesystem::path sysfs_;
  bool required_;
  Reading first_;
};

}  // namespace weir::cli
