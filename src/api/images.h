// Joins the vision encoder to a model and its prompts.
#pragma once

#include <memory>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "weir/model.h"

namespace weir::api {

/// The checkpoint with the vision encoder that Model::open was told to use.
std::unique_ptr<checkpoint::Checkpoint> choose_vision(
    std::unique_ptr<checkpoint::Checkpoint> checkpoint, std::string_view mmproj, ModelFiles& files);

/// The conversation with every image at the size that the model reads.
Conversation scale_images(Conversation conversation, const Model& model);

}  // namespace weir::api
