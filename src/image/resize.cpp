#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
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

  /// Output `index`, from inputs that are lines of `line` samples each, one after another.
  void apply(const std::uint8_t* lines, std::size_t line, int index, std::uint8_t* out) {
    const auto [first, count, weights] = runs_[index];
    const std::uint8_t* in = lines + line * first;
    sums_.assign(line, 1 << (bits_ - 1));
    for (const std::int16_t weight : std::span(weights_).subspan(weights, count)) {
      for (std::int32_t& sum : sums_) sum += weight * *in++;
    }
    std::ranges::transform(
        sums_, out, [bits = bits_](std::int32_t sum) { return std::clamp(sum >> bits, 0, 255); });
  }

 private:
  struct Run {
    int first;
    int count;
    std::size_t weights;
  };

  std::vector<Run> runs_;
  std::vector<std::int16_t> weights_;
  int bits_ = 0;
  std::vector<std::int32_t> sums_;
};

void transpose(const std::uint8_t* in, Size from, std::uint8_t* out) {
  for (std::size_t x = 0; x < static_cast<std::size_t>(from.width); ++x) {
    for (std::size_t y = 0; y < static_cast<std::size_t>(from.height); ++y, out += 3)
      std::memcpy(out, in + 3 * (y * from.width + x), 3);
  }
}

/// A band of rows is turned on its side, so that the filter has lines long enough to vectorise.
std::vector<std::uint8_t> resize_across(const std::uint8_t* in, Size from, int width) {
  Filter filter(from.width, width);
  const std::size_t band = std::min(from.height, 32);
  std::vector<std::uint8_t> rgb(std::size_t{3} * width * from.height);
  std::vector<std::uint8_t> columns(3 * band * from.width), fewer(3 * band * width);
  for (std::size_t y = 0; y < static_cast<std::size_t>(from.height); y += band) {
    const int rows = std::min(band, from.height - y);
    const std::size_t column = std::size_t{3} * rows;
    transpose(in + 3 * y * from.width, {from.width, rows}, columns.data());
    for (int x = 0; x < width; ++x) filter.apply(columns.data(), column, x, &fewer[column * x]);
    transpose(fewer.data(), {rows, width}, &rgb[3 * y * width]);
  }
  return rgb;
}

std::vector<std::uint8_t> resize_down(const std::uint8_t* in, Size from, int height) {
  Filter filter(from.height, height);
  const std::size_t row = std::size_t{3} * from.width;
  std::vector<std::uint8_t> rgb(row * height);
  for (int y = 0; y < height; ++y) filter.apply(in, row, y, &rgb[row * y]);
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
