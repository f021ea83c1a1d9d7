#include "api/images.h"

#include <algorithm>

#include "api/model_parts.h"
#include "base/error.h"
#include "checkpoint/vision.h"
#include "image/resize.h"
#include "model/vision_encoder.h"
#include "weir/image_file.h"

namespace weir {
namespace {

std::shared_ptr<const checkpoint::Vision> require_vision(const Model& model) {
  const auto [vision, fault, absence] = parts_of(model).checkpoint->vision_encoder();
  if (vision) return vision;
  const std::string& why = fault.empty() ? absence : fault;
  fail(ErrorKind::invalid_argument, quote(model.info().name), " cannot see images: ",
       why.empty() ? "it has no vision encoder; send only text, or choose a model that has one"
                   : why);
}

}  // namespace

Image Model::scale(const Image& image, int max_pixels) const {
  const checkpoint::VisionConfig config = require_vision(*this)->config();
  if (max_pixels == 0) max_pixels = default_image_pixels;
  if (max_pixels < min_image_pixels) {
    fail(ErrorKind::invalid_argument, "the budget for an image must be at least ", min_image_pixels,
         " pixels, not ", max_pixels);
  }
  const int max = std::min(max_pixels, config.max_pixels);
  return image::resize(image, image::fit({image.width(), image.height()}, model::token_pixels,
                                         std::min(config.min_pixels, max), max));
}

namespace api {

std::unique_ptr<checkpoint::Checkpoint> choose_vision(
    std::unique_ptr<checkpoint::Checkpoint> checkpoint, std::string_view mmproj,
    ModelFiles& files) {
  if (mmproj.empty()) {
    const std::string fault = checkpoint->vision_encoder().fault;
    if (!fault.empty()) files.note("the model will see no images: ", fault);
    return checkpoint;
  }
  checkpoint::FoundVision encoder;
  if (mmproj == "none") {
    encoder.absence = "it was opened with --mmproj none; leave that out";
  } else {
    encoder.vision = checkpoint::open_mmproj(mmproj, checkpoint->config(), files);
  }
  return checkpoint::with_vision(std::move(checkpoint), std::move(encoder));
}

Conversation scale_images(Conversation conversation, const Model& model) {
  for (Message& message : conversation.messages) {
    for (MessageImage& placed : message.images) {
      require_vision(model);
      if (placed.scaled) continue;
      placed.image = model.scale(placed.image, conversation.max_image_pixels.value_or(0));
    }
  }
  return conversation;
}

}  // namespace api
}  // namespace weir
