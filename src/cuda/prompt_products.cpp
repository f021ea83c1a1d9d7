#include "cuda/prompt_products.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace weir::cuda {
namespace {

constexpr std::size_t workspace_granules = 16;  // The 32 MiB that NVIDIA advises for Hopper.
constexpr std::size_t band_granules = 48;
constexpr int longest_timed = 2048;
constexpr int timed_runs = 4;
constexpr double min_gain = 1.1;  // So that a near tie goes the same way on like machines.

}  // namespace

PromptProducts::Product PromptProducts::Product::rows(int first, int count) const {
  const ops::Rows& x = input.x;
  return {{{x[first], count, x.width}, input.norm},
          gates ? gates + (x[first] - x.data) : nullptr,
          {to.weights, {to.out[first], count, to.out.width}, to.add}};
}

std::size_t PromptProducts::working_bytes(const Gpu& gpu) {
  return Scratch::capacity_for((workspace_granules + band_granules) * gpu.granule());
}

bool PromptProducts::take(const Product& product) {
  const ops::Rows& out = product.to.out;
  const auto address_bits = reinterpret_cast<std::uintptr_t>(out.data) | out.width * sizeof(float);
  if (packed(product.to.weights).weights.arithmetic == Arithmetic::split ||
      address_bits % Cublas::out_alignment != 0) {
    return false;
  }
  won_.clear();
  for (const ops::Segment& segment : product.input.segments) {
    if (segment.rows > brief_rows && wins(product.rows(segment.first_row, segment.rows))) {
      won_.push_back(segment);
    }
  }
  if (won_.empty()) return false;

  multiply(product, won_);
  int done = 0;
  for (const ops::Segment& segment : won_) {
    own_(product.rows(done, segment.first_row - done));
    done = segment.first_row + segment.rows;
  }
  own_(product.rows(done, product.input.x.count - done));
  return true;
}

/// One verdict serves all lengths from a power of two up to the next.
bool PromptProducts::wins(const Product& segment) {
  if (!autotune_) return true;
  const Weights& weights = packed(segment.to.weights).weights;
  const int tokens = std::min<int>(std::bit_floor<unsigned>(segment.input.x.count), longest_timed);
  const std::string question = concat("Is ", library_.name(), " faster on ", context_.gpu.name(),
                                      " than ", kernel_name(weights.arithmetic), ", for ", tokens,
                                      " tokens and ", segment.to.out.width, " x ", weights.columns,
                                      " weights of ", int{weights.bits}, " bits");
  return autotune_->ask(question, [&] { return is_faster(segment.rows(0, tokens)); });
}

/// An output that is only written may be written early. One that is added to needs a stand-in.
bool PromptProducts::is_faster(Product product) {
  ops::Rows& out = product.to.out;
  Scratch spare(context_);
  if (product.to.add)
    std::tie(out.data) = spare.take<float>(std::size_t{1} * out.count * out.width);
  const auto seconds = [&](const Route& route) {
    route(product);
    return context_.queue.time([&] {
      for (int i = 0; i < timed_runs; ++i) route(product);
    });
  };
  const ops::Segment whole{.rows = out.count};
  try {
    const double theirs = seconds([&](const Product& part) { multiply(part, {&whole, 1}); });
    return min_gain * theirs < seconds(own_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
    return false;
  }
}

void PromptProducts::multiply(const Product& product, std::span<const ops::Segment> segments) {
  const PackedMatrix& matrix = packed(product.to.weights);
  const ops::Rows& x = product.input.x;
  const ops::Rows& out = product.to.out;
  const int columns = matrix.blocks() * block_columns;
  const int row_bytes = static_cast<int>(columns * sizeof(Half));

  // Bands of equal height, so that none is too small to fill the GPU.
  const std::size_t granule = context_.gpu.granule();
  const int panels = divide_up(out.width, panel_rows);
  const int most = std::max<int>(1, band_granules * granule / panel_rows / row_bytes);
  const int band = divide_up(panels, divide_up(panels, most));
  const std::size_t workspace_bytes = workspace_granules * granule;
  const auto [workspace, weights] =
      scratch_.take<std::byte, Half>(workspace_bytes, std::size_t{panel_rows} * band * columns);
  const auto [inputs] = encoded_.take<Half>(std::size_t{1} * x.count * columns);

  const EncodeArgs encoding{.x = x,
                            .gates = product.gates,
                            .norm = product.input.norm,
                            .reader = matrix.weights,
                            .plain = true,
                            .out = reinterpret_cast<std::byte*>(inputs),
                            .row_bytes = row_bytes,
                            .parts = encode_parts(columns)};
  context_.queue.launch(kernel::encode, std::int64_t{x.count} * encoding.parts, encoding);
  for (int panel = 0; panel < panels; panel += band) {
    const int tiles = std::min(band, panels - panel) * matrix.blocks() * panel_tiles;
    UnpackArgs args{matrix.weights, tiles, weights};
    args.weights.data += panel * matrix.panel_bytes();
    context_.queue.launch(kernel::unpack, divide_up(tiles, product_warps), args);
    const int first = panel * panel_rows;
    for (const ops::Segment& segment : segments) {
      library_.multiply({.weights = weights,
                         .inputs = inputs + std::size_t{1} * segment.first_row * columns,
                         .out = out[segment.first_row] + first,
                         .rows = std::min(band * panel_rows, out.width - first),
                         .columns = columns,
                         .tokens = segment.rows,
                         .stride = out.width,
                         .add = product.to.add},
                        {workspace, workspace_bytes});
    }
  }
}

}  // namespace weir::cuda
