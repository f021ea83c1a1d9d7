// An input is a config.json. Whatever shape is accepted must run, with weights made to fit it, and
// give the same bits whether a prompt is read whole or in pieces.
#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/safetensors/config_json.h"
#include "checkpoint/vision.h"
#include "engine/rig.h"
#include "fuzz/fuzz.h"
#include "weights/computed_source.h"

namespace {

using namespace weir;

Source make_weights(const checkpoint::TensorSpec& spec) {
  const float sign = spec.role == checkpoint::Role::decay ? -1 : 1;
  return std::make_shared<ComputedSource>(
      spec.rows, spec.columns, FloatType::bf16, [sign](int row, std::span<float> out) {
        for (std::size_t i = 0; i < out.size(); ++i) {
          out[i] = sign * static_cast<float>(math::random_bits(row, i) % 64) / 256;
        }
      });
}

std::vector<float> run(const checkpoint::Checkpoint& model, engine::RigOptions options, int chunk) {
  options.chunk = chunk;
  const int vocabulary = model.config().vocabulary;
  engine::Job job = engine::job({0, vocabulary - 1, vocabulary / 2}, 2);
  goal(job).vocabulary = vocabulary;
  const auto reply = engine::Rig(options, model).run(std::move(job));
  if (reply->failure) std::rethrow_exception(reply->failure);
  return reply->logprobs;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  checkpoint::Config config;
  try {
    config = checkpoint::read_config(checkpoint::parse_json({data, size}, "config.json"));
  } catch (const Error& error) {
    fuzz::require_refusal(error, ErrorKind::bad_model);
    return 0;
  }
  const bool is_small = std::ssize(config.layers) * (1 + config.experts.count) < 64 &&
                        config.delta.key_size * config.delta.value_size < 1 << 16 &&
                        count_parameters(config) < 50'000;
  if (!is_small || config.context < 8) return 0;

  constexpr Quant quants[] = {Quant::q8, Quant::q4, Quant::none};
  constexpr Kv kvs[] = {Kv::f16, Kv::q8, Kv::f32};
  const engine::RigOptions options{
      .quant = quants[size % 3], .kv = kvs[size / 3 % 3], .streams = 1, .pages = 4, .slots = 4};
  const auto model = make_catalogue(config, make_weights, {});
  if (run(*model, options, 1) != run(*model, options, 4)) std::abort();
  fuzz::accept();
  return 0;
}
