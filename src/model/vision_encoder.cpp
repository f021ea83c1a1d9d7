#include "model/vision_encoder.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/integers.h"
#include "base/math.h"
#include "model/patches.h"

namespace weir::model {
namespace {

using checkpoint::merged_patches;
using checkpoint::patch_values;

constexpr int patch_pixels = checkpoint::patch_side * checkpoint::patch_side;
static_assert(checkpoint::patch_side * checkpoint::merge_side == token_pixels);

/// The pixels, q with k and v, and the MLP's values take turns in one buffer.
int shared_width(const checkpoint::VisionConfig& config) {
  return std::max({patch_values, 3 * config.width, config.ffn_width});
}

/// Of all the activations, for each patch.
std::uint64_t patch_floats(const checkpoint::VisionConfig& config) {
  return 2 * config.width + config.width / config.heads + shared_width(config);
}

/// On a CPU, 8-bit pages make attention much faster, so it has them if the text model does.
ops::KvType page_type(Precision text, const ops::Device& device) {
  if (text.quant == Quant::none) return ops::KvType::f32;
  return text.kv == Kv::q8 && !device.host() ? ops::KvType::q8 : ops::KvType::f16;
}

std::vector<std::int32_t> page_numbers(int patches) {
  std::vector<std::int32_t> pages(divide_up(patches, ops::page_size));
  std::iota(pages.begin(), pages.end(), 0);
  return pages;
}

/// Fills device rows from the host, with fill(row, values), a band at a time.
template <class Fill>
void upload_rows(ops::Device& device, ops::Rows rows, const Fill& fill) {
  constexpr int band = 256;
  std::vector<float> host;
  for (int first = 0; first < rows.count; first += band) {
    const int count = std::min(band, rows.count - first);
    host.resize(static_cast<std::size_t>(count) * rows.width);
    for (int i = 0; i < count; ++i) fill(first + i, &host[i * rows.width]);
    device.upload(std::as_bytes(std::span(host)), rows[first]);
  }
}

}  // namespace

/// A row for each patch of a band.
struct VisionEncoder::Activations {
  int first;         ///< Among the image's patches,
  int all;           ///< of which there are this many.
  ops::Rows x;       ///< The residual stream.
  ops::Rows normed;  ///< A norm's output, and then attention's.
  float* shared;
  ops::Rows rotations;

  /// The band's rows of the `index`th array of this width in the shared buffer.
  ops::Rows take(int width, int index = 0) const {
    return {shared + (static_cast<std::size_t>(index) * all + first) * width, x.count, width};
  }
};

VisionEncoder::VisionEncoder(std::shared_ptr<const checkpoint::Vision> vision, ops::Device& device,
                             Precision text)
    : vision_(std::move(vision)),
      config_(vision_->config()),
      device_(device),
      quant_(vision_quant(text.quant)),
      shape_{.heads = config_.heads,
             .kv_heads = config_.heads,
             .head_size = config_.width / config_.heads,
             .kv_type = page_type(text, device)} {}

std::uint64_t VisionEncoder::activation_bytes(int pixels) const {
  const int patches = pixels / patch_pixels;
  // A product's input is held a second time, encoded.
  const std::uint64_t floats = patch_floats(config_) + shared_width(config_) +
                               planes() * config_.output_width / merged_patches;
  return sizeof(float) * floats * patches +
         device_.page_bytes(shape_) * divide_up(patches, ops::page_size);
}

std::uint64_t VisionEncoder::identity() const {
  const std::lock_guard lock(identity_mutex_);
  try {
    const int arithmetic = static_cast<int>(quant_) << 8 | static_cast<int>(shape_.kv_type);
    if (!identity_) identity_ = math::random_bits(vision_->digest(), arithmetic);
  } catch (const Error&) {
    // `encode` tells the request that the file cannot be read. Till then, match nothing saved.
    std::random_device entropy;
    identity_ = math::random_bits(entropy(), entropy());
  }
  return *identity_;
}

void VisionEncoder::begin(const Image& image, ops::Rows out) {
  make_room(image);
  progress_.emplace(Progress{image, out, merged_patches * out.count});
}

/// The stages are the embedding, three for each block, and the merger.
bool VisionEncoder::advance(int band) {
  constexpr int block_stages = 3;
  if (weights_.load_next(*vision_, device_, quant_)) return false;
  Progress& progress = *progress_;
  const int last = 1 + block_stages * config_.depth;
  // A GPU's bits depend on the bands, which the clock chooses. A whole stage is brief there.
  if (device_.host()) band = progress.patches;
  const Activations at = lay_out(progress.done, std::min(band, progress.patches - progress.done));
  if (progress.stage == 0) {
    embed(at);
  } else if (progress.stage == last) {
    merge(0, at);
  } else {
    constexpr std::array stages = {&VisionEncoder::project, &VisionEncoder::attend,
                                   &VisionEncoder::feed_forward};
    const int step = progress.stage - 1;
    (this->*stages[step % block_stages])(weights_.blocks[step / block_stages], at);
    const auto deep = std::ranges::find(config_.deepstack, step / block_stages);
    if (step % block_stages == block_stages - 1 && deep != config_.deepstack.end()) {
      merge(1 + static_cast<int>(deep - config_.deepstack.begin()), at);
    }
  }

  progress.done = (progress.done + at.x.count) % progress.patches;
  if (progress.done > 0 || progress.stage++ < last) return false;
  abandon();
  return true;
}

void VisionEncoder::abandon() {
  progress_.reset();
  device_.discard(floats_.data(), floats_.size * sizeof(float));
  device_.discard(pages_.data(), pages_.size);
}

/// x = W · pixels + bias + position.
void VisionEncoder::embed(const Activations& at) {
  const Patches patches(config_, weights_.pos_embed, progress_->image);
  const ops::Rows pixels = at.take(patch_values);
  upload_rows(device_, pixels, [&](int i, float* row) { patches.pixels(at.first + i, row); });
  upload_rows(device_, at.x, [&](int i, float* row) { patches.position(at.first + i, row); });
  upload_rows(device_, at.rotations,
              [&](int i, float* row) { patches.rotation(at.first + i, row); });
  accumulate(weights_.patch_embed, pixels, at.x);
}

/// q, k and v of norm1(x).
void VisionEncoder::project(const BlockWeights& weights, const Activations& at) {
  const ops::Segment whole{.rows = at.x.count};
  const auto part = [&](int index) { return at.take(config_.width, index); };
  normalise(weights.norm1, at.x, at.normed);
  device_.project({at.normed, {}, {&whole, 1}}, {{weights.q.weights.get(), part(0)},
                                                 {weights.k.weights.get(), part(1)},
                                                 {weights.v.weights.get(), part(2)}});
  add_bias(weights.q, part(0));
  add_bias(weights.k, part(1));
  add_bias(weights.v, part(2));
}

/// x += proj(Attention(q, k, v)), where each patch sees them all.
void VisionEncoder::attend(const BlockWeights& weights, const Activations& at) {
  if (at.first == 0 && at.x.count < at.all)
    run_attention(lay_out(at.x.count, at.all - at.x.count), true);
  run_attention(at, false);
  accumulate(weights.proj, at.normed, at.x);
}

/// With `stores_only`, the band's keys and values go to their pages, for earlier bands to see.
void VisionEncoder::run_attention(const Activations& at, bool stores_only) {
  const ops::Segment band{.rows = at.x.count,
                          .position = at.first,
                          .causal = false,
                          .later = at.all - at.first - at.x.count,
                          .outputs = stores_only ? 0 : at.x.count};
  ops::Attention op{.shape = shape_,
                    .q = at.take(config_.width, 0),
                    .k = at.take(config_.width, 1),
                    .v = at.take(config_.width, 2),
                    .rotations = at.rotations,
                    .pages = {pages_.data(), device_.page_bytes(shape_)},
                    .out = at.normed,
                    .outputs_only = stores_only};
  op.q.count = op.out.count = band.outputs;
  device_.upload(std::as_bytes(std::span(&band, 1)), segment_.data());
  device_.attend({{&band, 1}, segment_.data(), page_table_.data(), page_numbers(at.all)}, op);
}

/// x += fc2(gelu(fc1(norm2(x)))).
void VisionEncoder::feed_forward(const BlockWeights& weights, const Activations& at) {
  const ops::Rows hidden = at.take(config_.ffn_width);
  normalise(weights.norm2, at.x, at.normed);
  apply(weights.fc1, at.normed, hidden, ops::Activation::gelu_tanh);
  accumulate(weights.fc2, hidden, at.x);
}

/// A token's patches are neighbours, so they read as one row.
void VisionEncoder::merge(int plane, const Activations& at) {
  const auto& [norm, fc1, fc2] = weights_.mergers[plane];
  const ops::Rows out{progress_->out[plane * progress_->out.count + at.first / merged_patches],
                      at.x.count / merged_patches, progress_->out.width};
  const ops::Rows joined{at.normed.data, out.count, merged_patches * config_.width};
  const ops::Rows hidden{at.shared, joined.count, joined.width};
  if (plane == 0) {
    normalise(norm, at.x, at.normed);
  } else {
    normalise(norm, {at.x.data, joined.count, joined.width}, joined);
  }
  apply(fc1, joined, hidden, ops::Activation::gelu_erf);
  apply(fc2, hidden, out);
}

void VisionEncoder::normalise(const LayerNorm& norm, ops::Rows in, ops::Rows out) {
  device_.rowwise({.in = in,
                   .norm = {norm.weights.data(), config_.epsilon},
                   .bias = norm.bias.data(),
                   .out = out});
}

void VisionEncoder::add_bias(const Linear& linear, ops::Rows rows, ops::Activation activation) {
  device_.rowwise({.in = rows, .bias = linear.bias.data(), .activation = activation, .out = rows});
}

void VisionEncoder::apply(const Linear& linear, ops::Rows in, ops::Rows out,
                          ops::Activation activation) {
  const ops::Segment whole{.rows = in.count};
  device_.project({in, {}, {&whole, 1}}, {{linear.weights.get(), out}});
  add_bias(linear, out, activation);
}

void VisionEncoder::accumulate(const Linear& linear, ops::Rows in, ops::Rows residual) {
  const ops::Segment whole{.rows = in.count};
  device_.project({in, {}, {&whole, 1}},
                  {{.weights = linear.weights.get(), .out = residual, .add = true}});
  add_bias(linear, residual);
}

/// Grows the buffers if this is the largest image so far.
void VisionEncoder::make_room(const Image& image) {
  const int patches = merged_patches * count_tokens(image);
  if (patches <= capacity_) return;
  capacity_ = 0;
  floats_ = {};
  pages_ = {};
  const std::uint64_t needed =
      activation_bytes(patches * patch_pixels) +
      (!weights_.mergers.empty() ? 0 : VisionFootprint(*vision_, device_, quant_).bytes);
  if (const std::uint64_t available = device_.available_memory(); needed > available) {
    fail(ErrorKind::resources, "an image of ", image.width(), " x ", image.height(), " needs ",
         format_bytes(needed), " and ", format_bytes(available),
         " of memory is free; lower --image-pixels, --context or --cache-size");
  }
  page_table_ = device_.adopt<std::int32_t>(page_numbers(patches));
  segment_ = device_.allocate<ops::Segment>(1);
  floats_ = device_.allocate<float>(patches * patch_floats(config_));
  pages_ = device_.allocate<std::byte>(page_table_.size * device_.page_bytes(shape_));
  capacity_ = patches;
}

VisionEncoder::Activations VisionEncoder::lay_out(int first, int count) const {
  const int all = progress_->patches;
  const ops::Rows x{floats_.data(), all, config_.width};
  const ops::Rows normed{x[all], all, config_.width};
  const ops::Rows shared{normed[all], all, shared_width(config_)};
  const ops::Rows rotations{shared[all], all, shape_.head_size};
  const auto band = [&](const ops::Rows& rows) {
    return ops::Rows{rows[first], count, rows.width};
  };
  return {first, all, band(x), band(normed), shared.data, band(rotations)};
}

}  // namespace weir::model
