#include "model/patches.h"

#include <algorithm>

#include "base/math.h"
#include "checkpoint/rope.h"

namespace weir::model {
namespace {

using checkpoint::merge_side;
using checkpoint::patch_side;

constexpr int sample_levels = 256;

/// A place between two lines of the table.
struct Between {
  Between(int index, int count, int side) {
    const float at =
        static_cast<float>(index) * static_cast<float>(side - 1) / static_cast<float>(count - 1);
    low = static_cast<int>(at);
    high = std::min(low + 1, side - 1);
    share = at - static_cast<float>(low);
  }

  float blend(float at_low, float at_high) const { return at_low + share * (at_high - at_low); }

  int low;
  int high;
  float share;
};

}  // namespace

Patches::Patches(const checkpoint::VisionConfig& config, const std::vector<float>& table,
                 const Image& image)
    : config_(config),
      table_(table),
      image_(image),
      rows_(image.height() / patch_side),
      columns_(image.width() / patch_side),
      frequencies_(config.width / config.heads / 4) {
  for (int channel = 0; channel < 3; ++channel) {
    for (int sample = 0; sample < sample_levels; ++sample) {
      levels_.push_back((static_cast<float>(sample) / 255 - config.mean[channel]) /
                        config.deviation[channel]);
    }
  }
  const std::vector<float> rates =
      checkpoint::rope_frequencies(config.rope_theta, 2 * frequencies_);
  for (int index = 0; index < std::max(rows_, columns_); ++index) {
    for (const float rate : rates) {
      const math::Rotation rotation = math::rotation(static_cast<float>(index) * rate);
      cosines_.push_back(static_cast<float>(rotation.cos));
      sines_.push_back(static_cast<float>(rotation.sin));
    }
  }
}

Patches::Place Patches::place(int patch) const {
  const int token = patch / checkpoint::merged_patches;
  const int within = patch % checkpoint::merged_patches;
  const int across = columns_ / merge_side;
  return {token / across * merge_side + within / merge_side,
          token % across * merge_side + within % merge_side};
}

void Patches::pixels(int patch, float* out) const {
  const auto [row, column] = place(patch);
  const std::size_t stride = std::size_t{3} * image_.width();
  const std::uint8_t* corner = &image_.rgb()[patch_side * (row * stride + 3 * column)];
  for (int channel = 0; channel < 3; ++channel) {
    const float* level = &levels_[channel * sample_levels];
    for (int y = 0; y < patch_side; ++y) {
      for (int x = 0; x < patch_side; ++x) *out++ = level[corner[y * stride + 3 * x + channel]];
    }
  }
}

void Patches::position(int patch, float* out) const {
  const auto [row, column] = place(patch);
  const int side = config_.table_side;
  const Between down(row, rows_, side);
  const Between across(column, columns_, side);
  const auto entry = [&](std::size_t y, int x) { return &table_[(y * side + x) * config_.width]; };
  const float* above[] = {entry(down.low, across.low), entry(down.low, across.high)};
  const float* below[] = {entry(down.high, across.low), entry(down.high, across.high)};
  for (int i = 0; i < config_.width; ++i) {
    out[i] =
        down.blend(across.blend(above[0][i], above[1][i]), across.blend(below[0][i], below[1][i]));
  }
}

void Patches::rotation(int patch, float* out) const {
  const auto [row, column] = place(patch);
  for (const std::vector<float>* values : {&cosines_, &sines_}) {
    for (const int index : {row, column}) {
      out = std::copy_n(&(*values)[index * frequencies_], frequencies_, out);
    }
  }
}

}  // namespace weir::model
