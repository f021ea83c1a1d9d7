// Joins the vision encoder to a model, its prompts and its plan.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "api/plan.h"
#include "checkpoint/checkpoint.h"
#include "engine/memory_plan.h"
#include "weir/model.h"

namespace weir::api {

/// The checkpoint with the vision encoder that Model::open was told to use.
std::unique_ptr<checkpoint::Checkpoint> choose_vision(
    std::unique_ptr<checkpoint::Checkpoint> checkpoint, std::string_view mmproj, ModelFiles& files);

/// The conversation with every image at the size that the model reads.
Conversation scale_images(Conversation conversation, const Model& model);

/// A model's vision encoder, if it has one, and the memory to set aside for that.
class VisionPlan {
 public:
  VisionPlan(const Model& model, ops::Device& device, Quant quant);

  /// Its share is optional: where text would pay for that with coarser weights or a refusal, the
  /// vision encoder gets none, and a notice says so.
  void offer(std::vector<engine::OptionalPart>& parts);
  std::uint64_t share() const { return has_share_ ? weight_bytes_ + activation_bytes_ : 0; }

  void add_to(Plan& plan) const;

 private:
  bool has_share_ = false;
  std::shared_ptr<model::ImageEncoder> encoder_;
  std::vector<WeightInfo> weights_;
  std::uint64_t weight_bytes_ = 0;
  std::uint64_t activation_bytes_ = 0;
};

}  // namespace weir::api
