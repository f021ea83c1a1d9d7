#include "model/mtp.h"

namespace weir::model {

Mtp::Mtp(const checkpoint::DraftHead& drafter, Decoder& target, Precision precision,
         const Observer& observer)
    : config_(drafter.config),
      target_(target),
      device_(target.device()),
      weights_(load_weights(drafter, device_, precision, observer)),
      fc_(weights_.matrix("mtp.fc")),
      embedding_norm_{weights_.vector("mtp.pre_fc_norm_embedding"), config_.epsilon},
      hidden_norm_{weights_.vector("mtp.pre_fc_norm_hidden"), config_.epsilon,
                   config_.residual.streams},
      stack_(config_, weights_, device_, precision,
             {.rows = target.capacity().rows, .pages = target.draft_pages()}),
      pair_(device_, 2, target.capacity().rows * config_.residual.streams, config_.hidden),
      hidden_(device_.allocate<float>(std::size_t{1} * target.capacity().rows *
                                      config_.residual_width())),
      zeros_(device_.adopt<float>(std::vector<float>(config_.residual_width()))),
      tap_{static_cast<int>(target.config().layers.size()) - 1, hidden_.data()} {}

float* Mtp::saved(int slot) const {
  return slot == ops::no_slot ? zeros_.data()
                              : reinterpret_cast<float*>(target_.draft_slots()[slot]);
}

/// The embeddings or the h of so many tokens, with a row for each.
ops::Rows Mtp::part(int index, int count) const {
  return {pair_.part(index, 0).data, count, config_.residual_width()};
}

void Mtp::absorb(const Step& step, std::span<const ops::Segment> kept) {
  const ops::Rows h{hidden_.data(), static_cast<int>(step.tokens.size()), config_.residual_width()};
  const std::size_t row_bytes = sizeof(float) * h.width;
  if (config_.residual.streams == 1) device_.normalise({h, target_.weights().norm}, h);
  const ops::Rows before = part(1, h.count);
  if (h.count > 1) device_.copy(h[0], before[1], (h.count - 1) * row_bytes);
  for (const ops::Segment& segment : kept) {
    device_.copy(saved(segment.state_from), before[segment.first_row], row_bytes);
    if (segment.state_to == ops::no_slot) continue;
    device_.copy(h[segment.first_row + segment.rows - 1], saved(segment.state_to), row_bytes);
  }
  silent_ = step;
  silent_.drop_outputs();
  run(silent_);
}

ops::Rows Mtp::begin(const Step& step) {
  const ops::Rows before = part(1, static_cast<int>(step.tokens.size()));
  for (const ops::Segment& segment : step.segments) {
    device_.copy(saved(segment.state_from), before[segment.first_row],
                 sizeof(float) * before.width);
  }
  return run(step);
}

ops::Rows Mtp::extend(const Step& step) {
  device_.copy(hidden_.data(), part(1, 0).data,
               sizeof(float) * config_.residual_width() * step.tokens.size());
  return run(step);
}

/// The second part of the pair holds each row's h already.
ops::Rows Mtp::run(const Step& step) {
  const ops::Rows x = stack_.begin(step);
  const int streams = x.count * config_.residual.streams;
  embed(step, *target_.weights().embed_tokens, device_, part(0, x.count));
  device_.normalise({pair_.part(0, streams), embedding_norm_}, pair_.part(0, streams));
  device_.normalise({part(1, x.count), hidden_norm_}, part(1, x.count));
  device_.project({pair_.join(streams)}, {{fc_, {x.data, streams, config_.hidden}}});
  stack_.set_window({.first_position = 1});
  if (config_.residual.streams > 1) {
    const Tap own{0, hidden_.data()};
    return stack_.run({&own, step.outputs.empty() ? 0U : 1U});
  }
  const ops::Rows out = stack_.run();
  const ops::Rows after{hidden_.data(), out.count, out.width};
  if (out.count > 0) device_.normalise({out, weights_.norm}, after);
  return after;
}

}  // namespace weir::model
