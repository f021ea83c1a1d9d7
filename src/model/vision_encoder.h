#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "model/image_encoder.h"
#include "model/precision.h"
#include "model/vision_weights.h"

namespace weir::model {

/// The vision encoder. It reads no weight and takes no memory until its first image, and gives back
/// its activations after each. One thread calls it, as one calls the device.
class VisionEncoder final : public ImageEncoder {
 public:
  VisionEncoder(std::shared_ptr<const checkpoint::Vision> vision, ops::Device& device,
                Precision text);

  /// What an image of this area takes while it is encoded, its embeddings included.
  std::uint64_t activation_bytes(int pixels) const;

  int planes() const override { return 1 + static_cast<int>(config_.deepstack.size()); }

  /// Throws ErrorKind::resources if the memory that it needs is not free.
  void begin(const Image& image, ops::Rows out) override;
  bool advance(int band) override;
  void abandon() override;

  std::uint64_t identity() const override;

 private:
  struct Activations;

  void make_room(const Image& image);
  Activations lay_out(int first, int count) const;
  void embed(const Activations& at);
  void project(const BlockWeights& weights, const Activations& at);
  void attend(const BlockWeights& weights, const Activations& at);
  void run_attention(const Activations& at, bool stores_only);
  void feed_forward(const BlockWeights& weights, const Activations& at);
  void merge(int plane, const Activations& at);

  void normalise(const LayerNorm& norm, ops::Rows in, ops::Rows out);
  void add_bias(const Linear& linear, ops::Rows rows, ops::Activation activation = {});
  void apply(const Linear& linear, ops::Rows in, ops::Rows out, ops::Activation activation = {});
  void accumulate(const Linear& linear, ops::Rows in, ops::Rows residual);

  const std::shared_ptr<const checkpoint::Vision> vision_;
  const checkpoint::VisionConfig& config_;
  ops::Device& device_;
  const Quant quant_;
  const ops::AttentionShape shape_;
  mutable std::mutex identity_mutex_;
  mutable std::optional<std::uint64_t> identity_;

  /// An image on its way. Every patch passes one stage before any enters the next.
  struct Progress {
    Image image;
    ops::Rows out;
    int patches = 0;
    int stage = 0;
    int done = 0;  ///< Patches, in this stage.
  };

  std::optional<Progress> progress_;
  VisionWeights weights_;  ///< The first slices of work load them.
  // With room for the most patches that an image has had.
  int capacity_ = 0;
  ops::Array<float> floats_;
  ops::Array<std::byte> pages_;
  ops::Array<std::int32_t> page_table_;
  ops::Array<ops::Segment> segment_;
};

}  // namespace weir::model
