#include "api/sampling_defaults.h"

namespace weir::api {
namespace {

Sampling row(float temperature, float top_p, int top_k, float presence_penalty) {
  return {.temperature = temperature,
          .top_k = top_k,
          .top_p = top_p,
          .presence_penalty = presence_penalty};
}

void fill(Sampling& sampling, const Sampling& defaults) {
  const auto fill_field = [&](auto... fields) {
    ((sampling.*fields = sampling.*fields ? sampling.*fields : defaults.*fields), ...);
  };
  fill_field(&Sampling::temperature, &Sampling::top_k, &Sampling::top_p, &Sampling::min_p,
             &Sampling::presence_penalty, &Sampling::frequency_penalty,
             &Sampling::repetition_penalty);
}

}  // namespace

SamplingDefaults::SamplingDefaults(const checkpoint::Config& config,
                                   const checkpoint::TextAssets& text)
    : checkpoint_(text.sampling) {
  switch (config.family) {
    case checkpoint::Family::qwen3_5: {
      // The releases have the same shapes. Only the templates of 3.6 and later can keep reasoning.
      const bool is_later =
          text.chat_template.value_or("").find("preserve_thinking") != std::string::npos;
      const bool is_0_8b_or_2b = config.layers.size() == 24 && config.experts.count == 0;
      thinking_ = row(1, 0.95F, 20, is_later && config.experts.count == 0 ? 0 : 1.5F);
      answering_ = is_0_8b_or_2b ? row(1, 1, 20, 2) : row(0.7F, 0.8F, 20, 1.5F);
      break;
    }
    case checkpoint::Family::qwen3:
      thinking_ = row(0.6F, 0.95F, 20, 0);
      answering_ = row(0.7F, 0.8F, 20, 0);
      break;
    case checkpoint::Family::llama:
      // SmolLM2's. Llama 3's checkpoints carry their own.
      thinking_ = answering_ = row(0.2F, 0.9F, 0, 0);
      break;
  }
}

Sampling SamplingDefaults::complete(Sampling asked, bool thinking) const {
  fill(asked, checkpoint_);
  // A recommended penalty goes with its temperature. Greedy means the model's own best token.
  if (asked.temperature != 0) fill(asked, thinking ? thinking_ : answering_);
  return asked;
}

}  // namespace weir::api
