#pragma once

#include <memory>
#include <string_view>

#include "api/location.h"
#include "checkpoint/checkpoint.h"
#include "weir/model.h"

namespace weir::api {

/// The checkpoint that a model's name means, with all that the options do to it.
std::unique_ptr<checkpoint::Checkpoint> open_checkpoint(std::string_view name,
                                                        const hub::Location& location,
                                                        const OpenOptions& options,
                                                        ModelFiles& files);

}  // namespace weir::api
