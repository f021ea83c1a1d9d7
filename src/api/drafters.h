#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/location.h"
#include "engine/memory_plan.h"
#include "engine/speculation/network.h"
#include "weir/model.h"
#include "weir/plan.h"

namespace weir::api {

/// Who is to draft for a model, as the options ask.
class Drafters {
 public:
  /// Opens the drafter, and throws if it is not one for this model.
  Drafters(const Model& model, const EngineOptions& options, const Observer& observer);

  /// What the planner is to plan for, given the model's own footprint.
  model::Footprint footprint(model::Footprint target, const ops::Device& device,
                             model::Precision precision) const;

  /// Where the choice was left open, each drafter is optional: it gives way before the model's
  /// precision, its streams or much of its context does.
  void offer(std::vector<engine::OptionalPart>& parts);
  bool empty() const { return !lookup_ && !with_network_; }

  /// Drops those that the plan had no room for, and lodges the rest in it.
  void settle(engine::MemoryPlan& plan, const ops::Device& device);

  void describe(EngineInfo& info) const;

  /// Of a drafter that was named.
  const hub::Location& location() const { return location_; }
  void check_unchanged() const;

  /// Null unless a network drafts.
  std::unique_ptr<engine::NetworkDrafter> load(model::Decoder& target, model::Precision precision,
                                               const Observer& observer) const;

 private:
  void open_mtp(bool required);
  void open(const std::string& name, const Observer& observer);
  void use(decltype(engine::Network::source) source, std::string name);

  Model model_;
  hub::Location location_;
  std::shared_ptr<const ModelFiles> files_;  ///< Null unless a drafter was named.
  bool optional_ = false;
  bool lookup_ = false;
  bool with_network_ = false;  ///< Whether `network_` is in the plan.
  std::optional<engine::Network> network_;
  std::string network_name_;
  engine::Lodging lodging_;
  std::string without_mtp_;
  std::vector<std::string> notices_;
};

}  // namespace weir::api
