#include "model/decoder.h"

#include <algorithm>
#include <stdexcept>

namespace weir::model {

Decoder::Decoder(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Precision precision,
                 const Capacity& capacity, const Observer& observer)
    : config_(checkpoint.config()),
      device_(device),
      capacity_(capacity),
      layout_(config_, precision, device),
      weights_(load_weights(checkpoint, device, precision, observer)),
      label_head_(weights_.lm_head ? checkpoint.matrix(checkpoint::head_name(config_)) : nullptr,
                  device),
      pages_(
          device.reserve_bytes(capacity.pages * (layout_.page_bytes + capacity.draft_page_bytes))),
      slots_(
          device.reserve_bytes(capacity.slots * (layout_.slot_bytes + capacity.draft_slot_bytes))),
      stack_(config_, weights_, device, precision,
             {capacity.rows, capacity.logged_rows, pages(), slots()}) {
  for (const auto& [store, count] : {std::pair{pages(), capacity.pages}, {slots(), capacity.slots}})
    device.commit(store.base, store.stride * (capacity.on_demand ? std::min(count, 1) : count));
  const std::size_t outputs = capacity.outputs;
  picked_ = device.allocate<float>(outputs * config_.hidden);
  if (weights_.lm_head) logits_ = device.allocate<float>(outputs * weights_.lm_head->rows);
}

void Decoder::forward(const Step& step, std::span<const Tap> taps) {
  embed(step, *weights_.embed_tokens, device_, stack_.begin(step));
  x_ = stack_.run(taps);
}

ops::Rows Decoder::logits(std::span<const std::int32_t> outputs) {
  const ops::Rows picked{picked_.data(), static_cast<int>(outputs.size()), config_.hidden};
  check_outputs(picked.count);
  device_.gather(x_, picks_.upload(device_, outputs), picked);
  return score({picked, weights_.norm}, *weights_.lm_head, weights_.lm_head->rows);
}

ops::Rows Decoder::score(const ops::Input& input, const ops::Matrix& head, int width) {
  check_outputs(input.x.count);
  const ops::Rows out{logits_.data(), input.x.count, width};
  device_.project(input, {{&head, out}});
  return out;
}

std::vector<float> Decoder::label_logits(int output, std::span<const Token> labels) {
  return label_head_.logits({{x_[output], 1, x_.width}, weights_.norm}, labels);
}

std::vector<float> Decoder::hidden_state(int output) {
  std::vector<float> state(x_.width);
  device_.normalise({{x_[output], 1, x_.width}, weights_.norm}, {picked_.data(), 1, x_.width});
  device_.download(picked_.data(), std::as_writable_bytes(std::span(state)));
  return state;
}

void Decoder::check_outputs(int count) const {
  if (count > capacity_.outputs) throw std::logic_error("more rows of logits than were planned");
}

}  // namespace weir::model
