#include "engine/outputs.h"

#include <algorithm>

#include "base/overloaded.h"
#include "engine/speculation/round.h"

namespace weir::engine {
namespace {

using Output = StepPlan::Output;
using Outputs = std::span<const Output>;

/// Calls visit(outputs, their logits) for as many at a time as the head has room for.
void with_logits(Outputs outputs, model::Decoder& decoder, const auto& visit) {
  while (!outputs.empty()) {
    const auto count = std::min<std::size_t>(outputs.size(), decoder.capacity().outputs);
    std::vector<std::int32_t> rows(count);
    std::ranges::transform(outputs.first(count), rows.begin(), &Output::number);
    visit(outputs.first(count), decoder.logits(rows));
    outputs = outputs.subspan(count);
  }
}

/// Whether plain decoding would have computed the next row of a round, and the round may go on.
bool goes_on(Sequence& sequence) {
  // The cache wants the recurrent state from before a possible stop string.
  const bool wants_state =
      sequence.lease().slot != ops::no_slot && sequence.held_from() == sequence.length() - 1;
  return !sequence.job().sink->cancelled && may_sample(sequence.drafts(), sequence.chosen()) &&
         !wants_state && sequence.can_sample();
}

/// A sample depends on the tokens before it, through penalties, grammars and stop strings. So the
/// rows are sampled one depth of drafts at a time.
int sample(Outputs outputs, ops::Rows logits, ops::Device& device, Speculator& speculator) {
  int generated = 0;
  const int deepest = std::ranges::max(outputs, {}, &Output::depth).depth;
  for (int depth = 0; depth <= deepest; ++depth) {
    std::vector<ops::SamplingParams> params;
    for (int row = 0; row < logits.count; ++row) {
      const Output& output = outputs[row];
      if (output.depth != depth) continue;
      output.sequence->guard([&] {
        const bool is_next = output.position == output.sequence->first_wanted();
        if (depth > 0 && !(is_next && goes_on(*output.sequence))) return;
        params.push_back(output.sequence->sampling_at(output.position));
        params.back().row = row;
      });
    }
    if (params.empty()) continue;
    std::vector<ops::Sample> samples(params.size());
    device.sample(logits, params, samples);
    for (std::size_t i = 0; i < params.size(); ++i) {
      Sequence& sequence = *outputs[params[i].row].sequence;
      const int before = sequence.length();
      speculator.simulate(sequence, samples[i]);
      sequence.guard([&] {
        if (sequence.overrules(samples[i])) {
          ops::SamplingParams again = sequence.sampling_at(sequence.first_wanted());
          again.row = params[i].row;
          device.sample(logits, {&again, 1}, {&samples[i], 1});
        }
        sequence.take(samples[i]);
      });
      generated += sequence.length() - before;
    }
  }
  return generated;
}

void download(Outputs outputs, ops::Rows logits, ops::Device& device) {
  std::vector<float> on_host(logits.width);
  for (int row = 0; row < logits.count; ++row) {
    Sequence& sequence = *outputs[row].sequence;
    device.download(logits[row], std::as_writable_bytes(std::span(on_host)));
    sequence.guard([&] { sequence.take(on_host); });
  }
}

}  // namespace

int deliver(Outputs outputs, model::Decoder& decoder, Speculator& speculator) {
  std::vector<Output> sampled;
  std::vector<Output> downloaded;
  for (const Output& output : outputs) {
    Sequence& sequence = *output.sequence;
    const Overloaded by_goal{
        [&](const Generate&) { sampled.push_back(output); },
        [&](const Logits&) { downloaded.push_back(output); },
        [&](const Labels& labels) {
          sequence.guard([&] { sequence.take(decoder.label_logits(output.number, labels.rows)); });
        },
        [&](const Hidden&) {
          sequence.guard([&] { sequence.take(decoder.hidden_state(output.number)); });
        }};
    std::visit(by_goal, sequence.job().goal);
  }
  int generated = 0;
  with_logits(sampled, decoder, [&](Outputs some, ops::Rows logits) {
    generated += sample(some, logits, decoder.device(), speculator);
  });
  with_logits(downloaded, decoder,
              [&](Outputs some, ops::Rows logits) { download(some, logits, decoder.device()); });
  return generated;
}

}  // namespace weir::engine
