#include "cuda/sampler.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace weir::cuda {
namespace {

constexpr std::size_t max_draws = 32;  // Each needs 12 bytes for every token of the vocabulary.

}  // namespace

void Sampler::sample(ops::Rows logits, std::span<const ops::SamplingParams> draws,
                     std::span<ops::Sample> results) {
  if (draws.empty()) context_.queue.finish();
  for (std::size_t first = 0; first < draws.size(); first += max_draws) {
    const std::size_t count = std::min(max_draws, draws.size() - first);
    sample_some(logits, draws.subspan(first, count), results.subspan(first, count));
  }
}

/// The draws, then each one's mask and adjustments, end to end.
const DeviceSamplingParams* Sampler::send(ops::Rows logits,
                                          std::span<const ops::SamplingParams> draws) {
  std::size_t bytes = draws.size() * sizeof(DeviceSamplingParams);
  for (const ops::SamplingParams& draw : draws)
    bytes += draw.allowed.size_bytes() + draw.adjustments.size_bytes();
  std::byte* const start = settings_.room(bytes);
  std::byte* next = start + draws.size() * sizeof(DeviceSamplingParams);
  const auto place = [&]<class T>(std::span<const T> values) {
    return reinterpret_cast<const T*>(std::exchange(next, next + values.size_bytes()));
  };

  draws_.clear();
  int alternatives = 0;
  for (const ops::SamplingParams& draw : draws) {
    const float factor = std::min(1 / draw.temperature, std::numeric_limits<float>::max());
    const int logprobs = std::min(draw.logprobs.value_or(-1), logits.width);
    draws_.push_back({.logits = logits[draw.row],
                      .adjustments = place(draw.adjustments),
                      .allowed = place(draw.allowed),
                      .ids = draw.ids,
                      .noise = draw.noise,
                      .adjustment_count = static_cast<int>(draw.adjustments.size()),
                      .allowed_words = static_cast<int>(draw.allowed.size()),
                      .tokens = draw.tokens,
                      .factor = draw.temperature == 0 ? 0 : factor,
                      .top_k = draw.top_k,
                      .top_p = draw.top_p,
                      .min_p = draw.min_p,
                      .logprobs = logprobs,
                      .forced = draw.forced.value_or(-1),
                      .first_top = alternatives});
    alternatives += std::max(logprobs, 0);
  }

  next = start;
  const auto upload = [&](auto values) {
    context_.queue.upload(std::as_bytes(values), std::exchange(next, next + values.size_bytes()));
  };
  upload(std::span(draws_));
  for (const ops::SamplingParams& draw : draws) {
    upload(draw.adjustments);
    upload(draw.allowed);
  }
  return reinterpret_cast<const DeviceSamplingParams*>(start);
}

void Sampler::sample_some(ops::Rows logits, std::span<const ops::SamplingParams> draws,
                          std::span<ops::Sample> results) {
  const DeviceSamplingParams* sent = send(logits, draws);
  const std::size_t count = draws.size();
  const std::size_t top_offset = count * sizeof(DeviceSample);
  const int alternatives = draws_.back().first_top + std::max(draws_.back().logprobs, 0);
  received_.resize(top_offset + alternatives * sizeof(Alternative));
  const int stretch_count = divide_up(logits.width, stretch_tokens);
  const auto [scores, stretches, lists, out] =
      scratch_.take<float, Stretch, std::uint64_t, std::byte>(
          count * logits.width, count * 2 * stretch_count, count * logits.width, received_.size());
  const SampleArgs args{.draws = sent,
                        .width = logits.width,
                        .scores = scores,
                        .stretches = stretches,
                        .lists = lists,
                        .results = reinterpret_cast<DeviceSample*>(out),
                        .top = reinterpret_cast<Alternative*>(out + top_offset)};
  context_.queue.launch(kernel::sample_scores, count * divide_up(stretch_count, score_warps), args);
  context_.queue.launch(kernel::sample_draws, count, args);
  context_.queue.download(out, received_);

  const auto* drawn = reinterpret_cast<const DeviceSample*>(received_.data());
  auto* top = reinterpret_cast<Alternative*>(received_.data() + top_offset);
  for (std::size_t i = 0; i < count; ++i) {
    results[i] = {.fault = drawn[i].fault};
    if (drawn[i].fault != ops::Sample::Fault::none) continue;
    ScoredToken& choice = results[i].choice;
    choice.token = drawn[i].token;
    choice.logprob = drawn[i].logprob;
    const std::span own(top + draws_[i].first_top, drawn[i].top_count);
    std::ranges::sort(own, std::greater(), &Alternative::rank);
    for (const Alternative& other : own) choice.top.push_back({other.token, other.logprob});
  }
}

}  // namespace weir::cuda
