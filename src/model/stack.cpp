#include "model/stack.h"

#include <algorithm>
#include <stdexcept>

#include "base/math.h"
#include "base/overloaded.h"

namespace weir::model {
namespace {

int rotation_width(const checkpoint::Config& config) {
  return 2 * static_cast<int>(config.attention.rope_frequencies.size());
}

std::size_t bytes_of(int rows, int width) { return sizeof(float) * rows * width; }

}  // namespace

void embed(const Step& step, const MatrixSource& embedding, ops::Device& device, ops::Rows out) {
  constexpr int piece = 64;
  const std::size_t width = embedding.columns();
  std::vector<float> host;
  for (int first = 0; first < out.count; first += piece) {
    const int rows = std::min(piece, out.count - first);
    host.resize(static_cast<std::size_t>(rows) * out.width);
    for (int row = 0; row < rows; ++row) {
      float* const values = &host[static_cast<std::size_t>(row) * out.width];
      embedding.read(step.tokens[first + row], {values, width});
      for (int at = static_cast<int>(width); at < out.width; at += static_cast<int>(width))
        std::copy_n(values, width, values + at);
    }
    device.upload(std::as_bytes(std::span(host)), out[first]);
  }
  for (const Step::Patch& patch : step.patches) {
    const float* const from = patch.embeddings(0, width);
    const std::size_t streams = out.width / width;
    // With one stream, all the rows are one copy.
    const std::size_t length = streams == 1 ? patch.rows * width : width;
    for (std::size_t i = 0; i * length < patch.rows * streams * width; ++i) {
      device.copy(from + i / streams * length, out[patch.first_row] + i * length,
                  sizeof(float) * length);
    }
  }
}

Stack::Stack(const checkpoint::Config& config, const Weights& weights, ops::Device& device,
             Precision precision, const Room& room)
    : config_(config),
      layers_(weights.layers),
      to_head_(weights.to_head),
      device_(device),
      room_(room) {
  const SequenceLayout layout(config, precision, device);
  has_slots_ = layout.slot_bytes > 0;
  const std::size_t rows = room.rows;
  residual_ = device.allocate<float>(rows * config.residual_width());
  kept_ = device.allocate<float>(residual_.size);
  if (to_head_.down)
    connected_ = device.allocate<float>(rows * (2 * config.hidden + config.residual.streams));
  scratch_ = device.allocate<float>(rows * layout.scratch_width);
  rotations_ = device.allocate<float>(rows * rotation_width(config));
  pass_.scratch = scratch_.data();
  const auto parts = [&](std::size_t layer, SequenceLayout::Offsets at) {
    return MixerParts{config,
                      weights,
                      layers_[layer].prefix,
                      device,
                      precision.kv,
                      {room.slots.base + at.slot, room.slots.stride},
                      {room.pages.base + at.page, room.pages.stride},
                      room.logged_rows};
  };
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    mixers_.push_back(make_mixer(config.layers[i].mixer, parts(i, layout.offsets[i])));
  }
  for (const checkpoint::NgramConfig& table : config.ngrams) {
    ngrams_.push_back(std::make_unique<NgramMixer>(
        parts(table.layer, {layout.ngram_slots[ngrams_.size()]}), table));
  }
}

ops::Rows Stack::begin(const Step& step) {
  step_ = &step;
  const int count = static_cast<int>(step.tokens.size());
  if (count > room_.rows || step.logged > room_.logged_rows) {
    throw std::logic_error("more rows in a step than were planned");
  }
  rotate(step.rope_positions);
  pass_.rotations = {rotations_.data(), count, rotation_width(config_)};
  pass_.logged = step.logged;
  pass_.window = {};
  pass_.batch.pages = device_pages_.upload(device_, step.pages);
  pass_.batch.host_pages = step.pages;
  segments_ = step.segments;
  pass_.batch = stage(segments_);
  for (const auto& ngrams : ngrams_) ngrams->look_ahead(segments_, step.tokens);
  return {residual_.data(), count, config_.residual_width()};
}

ops::StreamRead Stack::read_streams(const ops::Connection& connection, ops::Rows x,
                                    std::span<const ops::Segment> segments) {
  RowsFrom rows(connected_.data(), x.count);
  const ops::StreamRead op{x,
                           connection,
                           rows(config_.hidden),
                           rows(config_.residual.streams),
                           rows(config_.hidden),
                           segments};
  device_.read_streams(op);
  return op;
}

template <class Sublayer>
void Stack::connect(const ops::Connection& connection, ops::Rows x,
                    std::span<const ops::Segment> segments, const Sublayer& sublayer) {
  if (!connection.down) return sublayer({x, connection.norm, segments}, x);
  const ops::StreamRead read = read_streams(connection, x, segments);
  sublayer({read.out, {}, segments}, read.sums);
  device_.write_streams({read.sums, read.gains, x});
}

void Stack::add_ngrams(int layer, ops::Rows x) {
  for (const auto& ngrams : ngrams_) {
    if (ngrams->layer() == layer) ngrams->forward(pass_, {x, {}, segments_}, x);
  }
}

void Stack::add_image_planes(int layer, ops::Rows x) {
  for (const Step::Patch& patch : step_->patches) {
    if (layer + 1 >= patch.image.planes) continue;
    const ops::Rows all{x[patch.first_row], 1, patch.rows * x.width};
    device_.rowwise({.in = all, .bias = patch.embeddings(layer + 1, x.width), .out = all});
  }
}

void Stack::layer(int index, ops::Rows x) {
  add_ngrams(index, x);
  connect(layers_[index].to_mixer, x, segments_,
          [&](const ops::Input& input, ops::Rows sums) { mix(index, input, sums); });
  connect(layers_[index].to_ffn, x, segments_,
          [&](const ops::Input& input, ops::Rows sums) { feed(index, input, sums); });
  add_image_planes(index, x);
}

ops::Rows Stack::run(std::span<const Tap> taps) {
  const ops::Rows x{residual_.data(), static_cast<int>(step_->tokens.size()),
                    config_.residual_width()};
  const int last = static_cast<int>(layers_.size()) - 1;
  const bool wants_all = std::ssize(step_->outputs) == x.count;
  const auto reaches_last = [&](const Step::Patch& patch) { return patch.image.planes > last + 1; };
  const bool narrows = !wants_all && std::ranges::count(taps, last, &Tap::layer) == 0 &&
                       std::ranges::none_of(step_->patches, reaches_last);
  for (int i = 0; i <= (narrows ? last - 1 : last); ++i) {
    layer(i, x);
    for (const Tap& tap : taps) {
      if (tap.layer == i) device_.copy(x.data, tap.rows, bytes_of(x.count, x.width));
    }
  }
  const ops::Rows kept = narrows ? last_layer(x) : wants_all ? x : keep_outputs(x);
  return to_head_.down ? read_streams(to_head_, kept, {}).out : kept;
}

/// As `layer`, but nothing reads the other rows' results, so only the outputs' are computed.
ops::Rows Stack::last_layer(ops::Rows x) {
  const int last = static_cast<int>(layers_.size()) - 1;
  const ops::Connection& connection = layers_.back().to_mixer;
  ops::Rows kept{kept_.data(), 0, x.width};
  add_ngrams(last, x);
  if (!connection.down) {
    mixers_.back()->forward_outputs(pass_, {x, connection.norm, segments_},
                                    [&] { return kept = keep_outputs(x); });
  } else if (step_->outputs.empty()) {
    store(last, {read_streams(connection, x, segments_).out, {}, segments_});
  } else {
    connect(connection, x, segments_,
            [&](const ops::Input& input, ops::Rows sums) { mix(last, input, sums); });
    kept = keep_outputs(x);
  }
  if (kept.count == 0) return kept;
  connect(layers_.back().to_ffn, kept, {},
          [&](const ops::Input& input, ops::Rows sums) { feed(last, input, sums); });
  return kept;
}

ops::Rows Stack::keep_outputs(ops::Rows x) {
  const ops::Rows kept{kept_.data(), static_cast<int>(step_->outputs.size()), x.width};
  if (kept.count > 0) device_.gather(x, picks_.upload(device_, step_->outputs), kept);
  return kept;
}

void Stack::mix(int layer, const ops::Input& input, ops::Rows residual) {
  mixers_[layer]->forward(pass_, input, residual);
}

void Stack::feed(int layer, const ops::Input& input, ops::Rows residual) {
  const Overloaded by_kind{
      [&](const ops::FeedForward& dense) { device_.feed_forward(input, dense, residual); },
      [&](const ops::Experts& experts) { device_.mix_experts(input, experts, residual); }};
  std::visit(by_kind, layers_[layer].mlp);
}

void Stack::store(int layer, const ops::Input& input) {
  mixers_[layer]->forward_outputs(pass_, input, [] { return ops::Rows(); });
}

void Stack::fold(std::span<const ops::Segment> segments) {
  if (segments.empty() || !has_slots_) return;
  const ops::Batch batch = stage(segments);
  for (const auto& mixer : mixers_) mixer->fold(batch, pass_.logged);
  for (const auto& ngrams : ngrams_) ngrams->fold(batch, pass_.logged);
}

void Stack::set_causal(bool causal) {
  if (segments_.front().causal == causal) return;
  for (ops::Segment& segment : segments_) segment.causal = causal;
  pass_.batch = stage(segments_);
}

/// The step's batch, with these segments in place of its own.
ops::Batch Stack::stage(std::span<const ops::Segment> segments) {
  ops::Batch batch = pass_.batch;
  batch.segments = segments;
  batch.device_segments = device_segments_.upload(device_, segments);
  return batch;
}

void Stack::rotate(std::span<const RopePosition> positions) {
  const std::vector<float>& frequencies = config_.attention.rope_frequencies;
  const std::vector<int>& axes = config_.attention.rope_axes;
  const float scale = config_.attention.rope_scale;
  host_rotations_.resize(positions.size() * rotation_width(config_));
  for (float* row = host_rotations_.data(); const RopePosition& at : positions) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to f32, as it was in training.
      const float angle = static_cast<float>(at[axes.empty() ? 0 : axes[i]]) * frequencies[i];
      const math::Rotation rotation = math::rotation(angle);
      row[i] = static_cast<float>(rotation.cos) * scale;
      row[frequencies.size() + i] = static_cast<float>(rotation.sin) * scale;
    }
    row += rotation_width(config_);
  }
  device_.upload(std::as_bytes(std::span(host_rotations_)), rotations_.data());
}

Joiner::Joiner(ops::Device& device, int parts, int rows, int width)
    : device_(device),
      parts_(parts),
      rows_(rows),
      width_(width),
      apart_(device.allocate<float>(static_cast<std::size_t>(parts) * rows * width)),
      joined_(device.allocate<float>(apart_.size)) {
  std::vector<std::int32_t> order(parts * rows);
  for (int i = 0; i < parts * rows; ++i) order[i] = i % parts * rows + i / parts;
  order_ = device.adopt<std::int32_t>(order);
}

ops::Rows Joiner::part(int index, int count) const {
  return {apart_.data() + static_cast<std::size_t>(index) * rows_ * width_, count, width_};
}

ops::Rows Joiner::join(int count) const {
  device_.gather(part(0, parts_ * rows_), order_.data(), {joined_.data(), parts_ * count, width_});
  return {joined_.data(), count, parts_ * width_};
}

}  // namespace weir::model
