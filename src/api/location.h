// From a model's name to its files.
#pragma once

#include <memory>
#include <string_view>

#include "hub/hub.h"
#include "os/model_files.h"

namespace weir::api {

inline constexpr std::string_view random_prefix = "random:";
inline constexpr std::string_view ollama_prefix = "ollama:";

/// Where a name leads. For a model on the hub, this downloads its small files, unless `offline`.
hub::Location locate(std::string_view name, const Observer& observer, bool offline = false);

/// The files there, of which none is open yet.
std::shared_ptr<ModelFiles> files_at(const hub::Location& location);

}  // namespace weir::api
