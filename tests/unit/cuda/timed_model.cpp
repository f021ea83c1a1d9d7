#include "timed_model.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <numeric>
#include <stdexcept>

#include "base/integers.h"
#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/fp4.h"
#include "model/footprint.h"
#include "ops/conformance.h"
#include "support/codings.h"

namespace weir::test {
namespace {

using checkpoint::Role;
using checkpoint::TensorSpec;

constexpr int longest_draft = 16;

Quant quant_of(const std::string& format) {
  return format == "q4"     ? Quant::q4
         : format == "q8"   ? Quant::q8
         : format == "bf16" ? Quant::bf16
                            : Quant::automatic;
}

/// As in llama.cpp's files: the head is Q6_K, and in Q4_K_M so are half of the down and value
/// projections.
Coding coding_of(const std::string& format, const TensorSpec& tensor) {
  const Coding q6_k = codings[9];
  const std::map<std::string, Coding> known = {{"Q4_K_M", codings[2]},
                                               {"Q4_0", codings[0]},
                                               {"Q8_0", codings[10]},
                                               {"IQ4_XS", codings[21]},
                                               {"NVFP4", checkpoint::nvfp4_coding(false)}};
  if (!known.contains(format)) throw std::invalid_argument("there is no format " + format);
  if (format == "Q8_0") return known.at(format);
  const bool is_finer = tensor.name.ends_with("down_proj") || tensor.name.ends_with("v_proj") ||
                        tensor.name.ends_with("_qkv");
  if (tensor.layer < 0 || (format == "Q4_K_M" && is_finer && tensor.layer % 2 == 0)) return q6_k;
  return known.at(format);
}

std::unique_ptr<checkpoint::Checkpoint> make_checkpoint(const RandomModel& model) {
  const auto whole = checkpoint::make_random(model.shape);
  checkpoint::Config config = whole->config();
  config.mtp = false;
  const std::vector own = config.layers;
  if (model.layers > 0) config.layers.resize(model.layers);
  for (std::size_t i = 0; i < config.layers.size(); ++i) config.layers[i] = own[i % own.size()];
  std::uint64_t key = 0;
  const auto find = [&](const TensorSpec& tensor) -> Source {
    const bool is_coded = tensor.is_matrix() && tensor.role != Role::gate &&
                          tensor.role != Role::table &&
                          quant_of(model.format) == Quant::automatic && model.format != "stored";
    std::string name = tensor.name;
    if (tensor.layer >= 0) {
      const std::size_t at = name.find('.') + 1;
      name.replace(at, name.find('.', at) - at, std::to_string(tensor.layer % own.size()));
    }
    if (!is_coded) return whole->matrix(name);
    return ops::random_matrix(
        {.format = ops::WeightFormat::imported, .coding = coding_of(model.format, tensor)},
        tensor.rows, tensor.columns, math::mix(++key));
  };
  return checkpoint::make_catalogue(config, find, {});
}

model::Precision precision_of(const RandomModel& model) {
  model::Precision precision = quant_of(model.format);
  precision.resident_experts = model.resident_experts;
  precision.streamed = true;
  return precision;
}

}  // namespace

TimedModel::TimedModel(const RandomModel& model, ops::Device& device, int longest, int rows,
                       int streams)
    : checkpoint_(make_checkpoint(model)),
      active_bytes_(model::measure_footprint(*checkpoint_, device, quant_of(model.format))
                        .active_weight_bytes),
      stream_pages_(divide_up(longest + longest_draft, ops::page_size)),
      decoder_(*checkpoint_, device, precision_of(model),
               {.rows = std::max(rows, streams * longest_draft),
                .outputs = std::max(streams, longest_draft),
                .pages = streams * stream_pages_,
                .slots = streams}) {}

double TimedModel::prefill(int tokens, int chunk, bool causal) {
  return median(3, [&] { read_prompt(0, tokens, chunk, causal); });
}

double TimedModel::step(int depth, int rows, int streams) {
  for (int stream = 0; stream < streams; ++stream)
    read_prompt(stream, depth, decoder_.capacity().rows, true);
  return median(21, [&] {
    for (int stream = 0; stream < streams; ++stream) {
      add(stream, rows,
          {.position = depth, .state_from = stream, .state_to = rows == 1 ? stream : ops::no_slot});
    }
    run();
  });
}

std::uint64_t TimedModel::hash_of_reply(int prompt, int steps) {
  counter_ = 0;
  read_prompt(0, prompt, prompt, true);
  std::uint64_t hash = 0;
  for (int i = 0, position = prompt; i < steps; ++i) {
    const int rows = i % 10 == 9 ? 5 : 1;
    add(0, rows,
        {.position = position,
         .state_from = position > 0 ? 0 : ops::no_slot,
         .state_to = rows == 1 ? 0 : ops::no_slot});
    position += rows == 1;
    const ops::Rows logits = run();
    std::vector<std::uint32_t> bits(std::min(logits.width, 4096));
    decoder_.device().download(logits[rows - 1], std::as_writable_bytes(std::span(bits)));
    for (const std::uint32_t word : bits) hash = math::random_bits(hash, word);
  }
  return hash;
}

double TimedModel::median(int times, const std::function<void()>& action) {
  std::vector<double> seconds(times);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    action();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[times / 2];
}

void TimedModel::read_prompt(int stream, int tokens, int chunk, bool causal) {
  for (int at = 0; at < tokens; at += chunk) {
    add(stream, std::min(chunk, tokens - at),
        {.position = at,
         .state_from = at > 0 ? stream : ops::no_slot,
         .state_to = stream,
         .causal = causal,
         .outputs = at + chunk >= tokens ? 1 : 0});
    run();
  }
}

void TimedModel::add(int stream, int rows, const ops::Segment& segment) {
  std::vector<Token> tokens(rows);
  for (Token& token : tokens) token = math::mix(++counter_) % checkpoint_->config().vocabulary;
  std::vector<std::int32_t> pages(divide_up(segment.position + rows, ops::page_size));
  std::iota(pages.begin(), pages.end(), stream * stream_pages_);
  step_.add(tokens, segment, pages);
}

ops::Rows TimedModel::run() {
  decoder_.forward(step_);
  std::vector<std::int32_t> outputs(step_.outputs.size());
  step_.clear();
  if (outputs.empty()) return {};

  std::iota(outputs.begin(), outputs.end(), 0);
  std::vector<ops::SamplingParams> draws(outputs.size());
  for (const int row : outputs)
    draws[row] = {.row = row, .tokens = checkpoint_->config().vocabulary};
  std::vector<ops::Sample> drawn(draws.size());
  const ops::Rows logits = decoder_.logits(outputs);
  decoder_.device().sample(logits, draws, drawn);
  if (drawn[0].fault != ops::Sample::Fault::none) throw std::runtime_error("a logit is not finite");
  return logits;
}

}  // namespace weir::test
