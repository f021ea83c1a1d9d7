#include "checkpoint/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/math.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint {

std::vector<float> rope_frequencies(double theta, int dimensions) {
  if (!(theta >= 1 && theta < 1e30)) damaged("RoPE has a base of ", theta);
  if (dimensions <= 0 || dimensions > max_head_size || dimensions % 2 != 0) {
    unsupported("RoPE over ", dimensions, " dimensions of a head");
  }
  const double log_theta = math::log(static_cast<float>(theta));
  std::vector<float> frequencies;
  for (int i = 0; i < dimensions; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(dimensions);
    frequencies.push_back(1 / static_cast<float>(math::exp(exponent * log_theta)));
  }
  return frequencies;
}

std::vector<int> interleaved_axes(Family family, std::size_t frequencies,
                                  std::span<const std::int32_t> sections) {
  const auto usual = family == Family::qwen3_vl ? std::array{24, 20, 20} : std::array{11, 11, 10};
  if (sections.empty()) sections = usual;
  std::vector<int> axes(frequencies);
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (i % 3 < std::ssize(sections) && i / 3 < sections[i % 3]) axes[i] = i % 3;
  }
  return axes;
}

double yarn_scale(double factor, double weight) {
  return factor > 1 && factor < 1e9 ? 0.1 * weight * math::log(factor) + 1 : 1;
}

void stretch(Config& config, const Yarn& yarn) {
  std::vector<float>& frequencies = config.attention.rope_frequencies;
  const auto is_sound = [](double value) { return value > 1e-9 && value < 1e9; };
  if (!(yarn.factor >= 1 && yarn.factor <= 1024) || !is_sound(yarn.beta_fast) ||
      !is_sound(yarn.beta_slow) || frequencies.size() < 2 || !(frequencies[1] < 1)) {
    damaged("the settings of YaRN are out of range");
  }
  // The frequencies are powers of the second. This is the one that turns so many times.
  const auto index_of = [&](double turns) {
    return math::log(yarn.original_context / (2 * std::numbers::pi * turns)) /
           -math::log(frequencies[1]);
  };
  double low = index_of(yarn.beta_fast);
  double high = index_of(yarn.beta_slow);
  low = std::max(yarn.truncate ? std::floor(low) : low, 0.0);
  high = std::min<double>(yarn.truncate ? std::ceil(high) : high, 2 * std::ssize(frequencies) - 1);
  if (high == low) high += 0.001;
  for (int i = 0; i < std::ssize(frequencies); ++i) {
    const double ramp = std::clamp((i - low) / (high - low), 0.0, 1.0);
    frequencies[i] = static_cast<float>(frequencies[i] * (1 - ramp + ramp / yarn.factor));
  }
  config.attention.rope_scale = static_cast<float>(yarn.scale.value_or(yarn_scale(yarn.factor)));
  config.attention.yarn_factor = static_cast<float>(yarn.factor);
  const double stretched = std::min<double>(yarn.original_context * yarn.factor, 1 << 24);
  config.context = std::max(config.context, static_cast<int>(stretched));
}

}  // namespace weir::checkpoint
