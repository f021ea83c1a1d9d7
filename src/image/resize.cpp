#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/preparation.h"

namespace weir::image {
namespace {

constexpr int max_aspect = 200;

/// Keys' cubic, with a = -0.5.
double cubic(double x) {
  constexpr double a = -0.5;
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

/// Resamples one axis: each output is a weighted sum of a run of inputs.
class Filter {
 public:
  Filter(int inputs, int outputs) {
    const double scale = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(scale, 1.0);  // In shrinking, this is what antialiases.
    std::vector<double> exact;
    for (int i = 0; i < outputs; ++i) {
      const double centre = scale * (i + 0.5);
      // NOLINTBEGIN(bugprone-incorrect-roundings): transformers rounds so.
      const int first = std::max(static_cast<int>(centre - 2 * stretch + 0.5), 0);
      const int end = std::min(static_cast<int>(centre + 2 * stretch + 0.5), inputs);
      // NOLINTEND(bugprone-incorrect-roundings)
      runs_.push_back({first, end - first, exact.size()});
      double total = 0;
      for (int j = first; j < end; ++j) {
        total += exact.emplace_back(cubic((j - centre + 0.5) * (1 / stretch)));
      }
      for (double& weight : std::span(exact).last(end - first)) weight /= total;
    }
    // As many bits as leave the largest weight within 16.
    const double largest = std::ranges::max(exact);
    while (bits_ < 22 && std::lround(std::ldexp(largest, bits_ + 1)) < 1 << 15) ++bits_;
    weights_.reserve(exact.size());
    for (const double weight : exact) weights_.push_back(std::lround(std::ldexp(weight, bits_)));
  }

  int first(int output) const { return runs_[output].first; }
  std::span<const std::int16_t> weights(int output) const {
    return std::span(weights_).subspan(runs_[output].weights, runs_[output].count);
  }
  int bits() const { return bits_; }

 private:
  struct Run {
    int first;
    int count;
    std::size_t weights;
  };

  std::vector<Run> runs_;
  std::vector<std::int16_t> weights_;
  int bits_ = 0;
};

std::uint8_t to_sample(std::int32_t sum, int bits) {
  return std::clamp((sum + (1 << (bits - 1))) >> bits, 0, 255);
}

std::vector<std::uint8_t> resize_across(const std::uint8_t* in, Size from, int width) {
  const Filter filter(from.width, width);
  std::vector<std::uint8_t> rgb(std::size_t{3} * width * from.height);
  std::uint8_t* out = rgb.data();
  for (int y = 0; y < from.height; ++y, in += 3 * from.width) {
    for (int x = 0; x < width; ++x) {
      const std::uint8_t* pixel = in + 3 * filter.first(x);
      std::int32_t sums[3]{};
      for (const std::int16_t weight : filter.weights(x)) {
        for (std::int32_t& sum : sums) sum += weight * *pixel++;
      }
      for (const std::int32_t sum : sums) *out++ = to_sample(sum, filter.bits());
    }
  }
  return rgb;
}

std::vector<std::uint8_t> resize_down(const std::uint8_t* in, Size from, int height) {
  const Filter filter(from.height, height);
  const std::size_t samples = std::size_t{3} * from.width;
  std::vector<std::uint8_t> rgb(samples * height);
  std::vector<std::int32_t> sums(samples);
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(sums, 0);
    const std::uint8_t* row = in + samples * filter.first(y);
    for (const std::int16_t weight : filter.weights(y)) {
      for (std::int32_t& sum : sums) sum += weight * *row++;
    }
    std::ranges::transform(sums, &rgb[samples * y], [bits = filter.bits()](std::int32_t sum) {
      return to_sample(sum, bits);
    });
  }
  return rgb;
}

}  // namespace

Size fit(Size size, int step, int min_pixels, int max_pixels) {
  const double width = size.width;
  const double height = size.height;
  if (std::max(width, height) > max_aspect * std::min(width, height)) {
    fail(ErrorKind::invalid_argument, "the image is ", size.width, " x ", size.height,
         " pixels, and one side may be at most ", max_aspect, " times the other; crop it");
  }
  const auto each_side = [&](const auto& steps) {
    return Size{static_cast<int>(steps(width)) * step, static_cast<int>(steps(height)) * step};
  };
  const Size nearest = each_side([&](double side) { return std::nearbyint(side / step); });
  const double area = static_cast<double>(nearest.width) * nearest.height;
  if (area > max_pixels) {
    const double shrink = std::sqrt(width * height / max_pixels);
    return each_side([&](double side) { return std::max(1.0, std::floor(side / shrink / step)); });
  }
  if (area < min_pixels) {
    const double grow = std::sqrt(min_pixels / (width * height));
    return each_side([&](double side) { return std::ceil(side * grow / step); });
  }
  return nearest;
}

// A pass that keeps its length has weights of exactly 0 and 1, and changes nothing.
Image resize(const Image& image, Size size) {
  const Size from{image.width(), image.height()};
  if (from == size) return image;
  const Loan passes(std::uint64_t{3} * size.width * (from.height + size.height));
  const std::vector<std::uint8_t> narrow = resize_across(image.rgb().data(), from, size.width);
  return {size.width, size.height,
          resize_down(narrow.data(), {size.width, from.height}, size.height)};
}

}  // namespace weir::image
