#include "api/images.h"

#include <algorithm>

#include "api/model_parts.h"
#include "base/error.h"
#include "checkpoint/vision.h"
#include "image/resize.h"
#include "model/tower.h"
#include "weir/image_file.h"

namespace weir {
namespace {

std::shared_ptr<const checkpoint::Vision> require_tower(const Model& model) {
  const auto [vision, fault, absence] = model.parts().checkpoint->tower();
  if (vision) return vision;
  const std::string& why = fault.empty() ? absence : fault;
  fail(
      ErrorKind::invalid_argument, quote(model.info().name), " cannot see images: ",
      why.empty() ? "it has no vision tower; send only text, or choose a model that has one" : why);
}

}  // namespace

Image Model::scale(const Image& image, int max_pixels) const {
  const checkpoint::VisionConfig config = require_tower(*this)->config();
  if (max_pixels == 0) max_pixels = default_image_pixels;
  if (max_pixels < least_image_pixels) {
    fail(ErrorKind::invalid_argument, "the budget for an image must be at least ",
         least_image_pixels, " pixels, not ", max_pixels);
  }
  const int most = std::min(max_pixels, config.most_pixels);
  return image::resize(image, image::fit({image.width(), image.height()}, model::token_pixels,
                                         std::min(config.least_pixels, most), most));
}

namespace api {

std::unique_ptr<checkpoint::Checkpoint> choose_tower(
    std::unique_ptr<checkpoint::Checkpoint> checkpoint, std::string_view mmproj,
    ModelFiles& files) {
  if (mmproj.empty()) {
    const std::string fault = checkpoint->tower().fault;
    if (!fault.empty()) files.note("the model will see no images: ", fault);
    return checkpoint;
  }
  checkpoint::FoundTower tower;
  if (mmproj == "none") {
    tower.absence = "it was opened with --mmproj none; leave that out";
  } else {
    tower.vision = checkpoint::open_mmproj(mmproj, checkpoint->config(), files);
  }
  return checkpoint::with_tower(std::move(checkpoint), std::move(tower));
}

Conversation scale_images(Conversation conversation, const Model& model) {
  for (Message& message : conversation.messages) {
    for (MessageImage& placed : message.images) {
      require_tower(model);
      if (placed.scaled) continue;
      placed.image = model.scale(placed.image, conversation.max_image_pixels.value_or(0));
    }
  }
  return conversation;
}

TowerPlan::TowerPlan(const Model& model, ops::Device& device, Quant quant) {
  const auto vision = model.parts().checkpoint->vision();
  if (!vision) return;
  const auto tower = std::make_shared<model::Tower>(vision, device, quant);
  model::TowerFootprint footprint(*vision, device, quant);
  encoder_ = tower;
  weights_ = std::move(footprint.matrices);
  weight_bytes_ = footprint.bytes;
  activation_bytes_ =
      tower->activation_bytes(std::min(default_image_pixels, vision->config().most_pixels));
}

void TowerPlan::offer(std::vector<engine::OptionalPart>& parts) {
  if (encoder_) parts.push_back({&has_share_});
}

void TowerPlan::add_to(Plan& plan) const {
  if (encoder_ && !has_share_) {
    plan.info.notices.push_back(concat(
        "memory is short, so none is set aside for the vision tower; an image is refused ",
        "unless ", format_bytes(weight_bytes_ + activation_bytes_), " is free when it comes"));
  }
  plan.settings.image_encoder = encoder_;
  plan.info.tower_weights = weights_;
  plan.info.tower_bytes = weight_bytes_;
  plan.info.tower_activation_bytes = activation_bytes_;
}

}  // namespace api
}  // namespace weir
