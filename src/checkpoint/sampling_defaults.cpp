#include "checkpoint/sampling_defaults.h"

#include "base/option_tables.h"

namespace weir::checkpoint {
namespace {

Sampling row(float temperature, float top_p, int top_k, float presence_penalty) {
  return {.temperature = temperature,
          .top_k = top_k,
          .top_p = top_p,
          .presence_penalty = presence_penalty};
}

void fill(Sampling& sampling, const Sampling& defaults) {
  for_each_sampling_option([&](const OptionInfo&, auto member) {
    if (!(sampling.*member)) sampling.*member = defaults.*member;
  });
}

/// Whether it sets the row's temperature, and no other cut.
bool repeats(const Sampling& sampling, const Sampling& row) {
  return sampling.temperature == row.temperature &&
         sampling.top_p.value_or(1) == row.top_p.value_or(1) &&
         (!sampling.top_k || sampling.top_k == row.top_k);
}

}  // namespace

SamplingDefaults::SamplingDefaults(const Config& config, const TextAssets& text)
    : checkpoint_(text.sampling) {
  switch (config.family) {
    case Family::qwen3_5: {
      // The releases have the same shapes. Only the templates of 3.6 and later can keep reasoning.
      const bool is_later =
          text.chat_template.value_or("").find("preserve_thinking") != std::string::npos;
      const bool is_0_8b_or_2b = config.layers.size() == 24 && config.experts.count == 0;
      thinking_ = row(1, 0.95F, 20, is_later && config.experts.count == 0 ? 0 : 1.5F);
      answering_on_images_ = row(0.7F, 0.8F, 20, 1.5F);
      answering_ = is_0_8b_or_2b ? row(1, 1, 20, 2) : answering_on_images_;
      break;
    }
    case Family::qwen4:
      thinking_ = row(1, 0.95F, 20, 0);
      answering_ = answering_on_images_ = row(0.7F, 0.8F, 20, 1.5F);
      break;
    case Family::qwen2:
    case Family::qwen3:
    case Family::qwen3_next:
    case Family::qwen3_vl:
      thinking_ = row(0.6F, 0.95F, 20, 0);
      answering_ = answering_on_images_ = row(0.7F, 0.8F, 20, 0);
      break;
    case Family::llama:
      // SmolLM2's. Llama 3's checkpoints carry their own.
      thinking_ = answering_ = answering_on_images_ = row(0.2F, 0.9F, 0, 0);
      return;
  }
  // The second is Qwen3's row for thinking, and Qwen3.5's for thinking about code.
  if (repeats(checkpoint_, thinking_) || repeats(checkpoint_, row(0.6F, 0.95F, 20, 0))) {
    repeated_ = &SamplingDefaults::thinking_;
  } else if (repeats(checkpoint_, answering_)) {
    repeated_ = &SamplingDefaults::answering_;
  }
}

Sampling SamplingDefaults::complete(Sampling asked, const Prompt& prompt) const {
  using enum Prompt::Opening;
  const bool thinks = prompt.opening == reasoning || prompt.opening == maybe_reasoning;
  const auto mode = thinks                  ? &SamplingDefaults::thinking_
                    : prompt.images.empty() ? &SamplingDefaults::answering_
                                            : &SamplingDefaults::answering_on_images_;
  // Where the template leaves the mode to the model, the files know it best.
  const bool is_known = prompt.opening == reasoning || prompt.opening == answer;
  Sampling own = checkpoint_;
  if (is_known && repeated_ && repeated_ != mode) {
    own.temperature = own.top_p = own.presence_penalty = std::nullopt;
  }
  fill(asked, own);
  // A recommended penalty goes with its temperature. Greedy means the model's own best token.
  if (asked.temperature != 0) fill(asked, this->*mode);
  return asked;
}

}  // namespace weir::checkpoint
