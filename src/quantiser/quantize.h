#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "cpu/kernels/kernels.h"
#include "weir/observer.h"
#include "weir/token.h"

namespace weir::quantiser {

struct Settings {
  double bits_per_weight = 0;
  bool mtp = true;  ///< False leaves an MTP head out.
  int tokens = 0;   ///< The most that `windows` gives in all.
  /// The calibration text, as sequences. It is called once the output's place has been secured.
  std::function<std::vector<std::vector<Token>>()> windows;
};

/// Writes a calibrated copy of the checkpoint. Its bytes depend on neither the kernels nor the
/// threads.
void quantize(const checkpoint::Checkpoint& checkpoint, const std::filesystem::path& folder,
              const Settings& settings, const cpu::Kernels& kernels, int threads,
              const Observer& observer);

}  // namespace weir::quantiser
