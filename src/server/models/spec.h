#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/models/keep_alive.h"
#include "weir/model.h"
#include "weir/options.h"

namespace weir::server {

/// For a request that does not say. They come before the model's own.
struct Defaults {
  std::string system;  ///< For a conversation that does not begin with a system message.
  Sampling sampling;
  std::optional<int> max_tokens;
  std::optional<bool> think;
  std::string reasoning_effort;
  std::optional<int> thinking_budget;
};

/// A model that the server was given.
struct ModelSpec {
  std::string source;  ///< As Model::open takes it. Empty is the default model.
  std::string id;      ///< What clients call it.
  std::vector<std::string> aliases;
  OpenOptions open;
  EngineOptions engine;
  Defaults defaults;
  KeepAlive keep_alive = for_ever;
  bool is_optional = false;  ///< Nobody named it, so it is left out if it cannot run.

  std::vector<std::string> names() const {
    std::vector<std::string> all = aliases;
    all.insert(all.begin(), id);
    return all;
  }
};

}  // namespace weir::server
