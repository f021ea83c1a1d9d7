#pragma once

#include <memory>

#include "api/drafters.h"
#include "engine/allotment.h"
#include "ops/device.h"
#include "weir/plan.h"

namespace weir::api {

/// An open device with nothing on it yet, and what the planner would put there.
struct Setup {
  /// Whether it is for the memory that is free now, or for what the machine could free.
  enum class When { now, ever };

  Setup(const Model& opened, const EngineOptions& options, const Observer& observer = {},
        When when = When::now);

  /// The same, but what is still on the hub is then downloaded: so only if it runs and fits.
  static Setup with_downloads(const Model& opened, EngineOptions options, const Observer& observer);

  /// Throws if a file of the model or its drafter has been overwritten.
  void check_files() const;

  /// Null unless a network drafts.
  std::unique_ptr<engine::NetworkDrafter> load_drafter(model::Decoder& target,
                                                       const Observer& observer) const;

  Model model;
  Drafters drafters;
  std::unique_ptr<ops::Device> device;
  model::Precision precision = Quant::automatic;
  ops::Claim claim;  ///< With a drafter's share.
  engine::Allotment allotment;
  EngineInfo info;
};

}  // namespace weir::api
