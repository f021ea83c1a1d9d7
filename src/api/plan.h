#pragma once

#include <memory>

#include "api/drafters.h"
#include "cuda/device.h"
#include "engine/settings.h"
#include "model/decoder.h"
#include "ops/device.h"
#include "weir/plan.h"

namespace weir::api {

/// An open device with nothing on it yet, and what is to go there.
struct Plan {
  /// Whether it is for the memory that is free now, or for what the machine could free.
  enum class When { now, ever };

  Plan(const Model& opened, const EngineOptions& asked, const Observer& observer = {},
       When when = When::now);

  /// The same, but what is still on the hub is then downloaded: so only if it runs and fits.
  static Plan with_downloads(const Model& opened, EngineOptions options, const Observer& observer);

  /// Throws if a file of the model or its drafter has been overwritten.
  void check_files() const;

  model::Precision precision() const;

  /// On a GPU, takes all the memory that was planned. A processor's comes as it is first used.
  void claim_memory() const;

  Model model;
  Drafters drafters;
  std::unique_ptr<ops::Device> device;
  cuda::Device* gpu = nullptr;    ///< Behind `device`, or null.
  std::uint64_t fixed_bytes = 0;  ///< All but pages and slots,
  std::uint64_t paged_bytes = 0;  ///< and those, a drafter's included.
  int host_layers = 0;
  model::Capacity capacity;
  engine::Settings settings;
  EngineInfo info;
};

}  // namespace weir::api
