#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "model/image_encoder.h"
#include "model/vision_weights.h"

namespace weir::model {

/// The vision encoder. It reads no weight and takes no memory until its first image, and gives back
/// its activations after each. One thread calls it, as one calls the device.
class VisionEncoder final : public ImageEncoder {
 public:
  VisionEncoder(std::shared_ptr<const checkpoint::Vision> vision, ops::Device& device, Quant quant);

  /// What an image of this area takes while it is encoded, its embeddings included.
  std::uint64_t activation_bytes(int pixels) const;

  /// Throws ErrorKind::resources if the memory that it needs is not free.
  void encode(const Image& image, ops::Rows out) override;

  std::uint64_t identity() const override;

 private:
  struct Activations;

  void make_room(const Image& image);
  Activations lay_out(int patches) const;
  void embed(const Image& image, const Activations& at);
  void attend(const ops::Batch& batch, const BlockWeights& weights, const Activations& at);
  void feed_forward(const BlockWeights& weights, const Activations& at);
  void merge(const Activations& at, ops::Rows out);

  void normalise(const LayerNorm& norm, ops::Rows in, ops::Rows out);
  void add_bias(const Linear& linear, ops::Rows rows, ops::Activation activation = {});
  void apply(const Linear& linear, ops::Rows in, ops::Rows out, ops::Activation activation = {});
  void accumulate(const Linear& linear, ops::Rows in, ops::Rows residual);

  const std::shared_ptr<const checkpoint::Vision> vision_;
  const checkpoint::VisionConfig& config_;
  ops::Device& device_;
  const Quant quant_;
  const ops::AttentionShape shape_;
  mutable std::optional<std::uint64_t> identity_;

  std::unique_ptr<const VisionWeights> weights_;
  // With room for the most patches that an image has had.
  int capacity_ = 0;
  ops::Array<float> floats_;
  ops::Array<std::byte> pages_;
  ops::Array<std::int32_t> page_table_;
  ops::Array<ops::Segment> segment_;
};

}  // namespace weir::model
