#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/location.h"
#include "engine/speculation/draft_network.h"
#include "planner/plan.h"
#include "weir/model.h"
#include "weir/plan.h"

namespace weir::api {

/// The drafters that the options ask for.
class Drafters {
 public:
  /// Opens the network, and throws if it is not one for this model.
  Drafters(const Model& model, const EngineOptions& options, const Observer& observer);

  /// Drops the network if the planner had no room for it, and says in `info` who drafts.
  void keep(const planner::Choice& choice, EngineInfo& info);

  planner::Asked::Part lookup_wanted = planner::Asked::Part::no;
  planner::Asked::Part network_wanted = planner::Asked::Part::no;
  std::optional<engine::DraftNetwork> network;
  // Of a drafter that was named.
  hub::Location location;
  std::shared_ptr<const ModelFiles> files;

 private:
  void open_mtp(const Model& model, bool required);
  void open(const Model& model, const std::string& name, const Observer& observer);
  void use(const Model& model, decltype(engine::DraftNetwork::source) source, std::string name);

  std::string network_name_;
  std::string without_mtp_;
  std::vector<std::string> notices_;
};

}  // namespace weir::api
