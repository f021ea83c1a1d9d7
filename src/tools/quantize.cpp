#include "weir/quantize.h"

#include <algorithm>
#include <cmath>

#include "api/devices.h"
#include "api/model_parts.h"
#include "base/error.h"
#include "quantiser/quantize.h"
#include "tools/calibration_text.h"

namespace weir {
namespace {

constexpr int min_tokens = 64;
constexpr int ample_tokens = 4096;

double bit_budget(const QuantizeOptions& options) {
  if (options.quant == Quant::none || options.quant == Quant::bf16) {
    fail(ErrorKind::invalid_argument, "a calibrated copy is q4 or q8, not ",
         to_string(options.quant));
  }
  if (options.quant == Quant::q8) {
    if (options.bits_per_weight)
      fail(ErrorKind::invalid_argument, "--bits goes with --quant q4 only");
    return INFINITY;
  }
  const float bits = options.bits_per_weight.value_or(5);
  if (!(bits >= 4.5F && bits <= 8.5F)) {
    fail(ErrorKind::invalid_argument, "the bits for each weight must be from 4.5 to 8.5, not ",
         bits);
  }
  return bits;
}

}  // namespace

void quantize(const Model& model, const std::filesystem::path& folder,
              const QuantizeOptions& options, const Observer& observer) {
  if (const ModelInfo& info = model.info(); !info.writes()) {
    fail(ErrorKind::invalid_argument, "a calibrated copy of ",
         info.decider ? "a decider" : "an embedder or a reranker", " is not supported; run it ",
         "with --quant q4 or q8, which round its weights as they load");
  }
  const EngineOptions hardware =
      api::choose_hardware({.isa = options.isa, .threads = options.threads});
  quantiser::Settings settings{.bits_per_weight = bit_budget(options),
                               .mtp = !options.no_mtp,
                               .tokens = options.calibration_tokens};
  if (settings.tokens < min_tokens) {
    fail(ErrorKind::invalid_argument, "calibration takes at least ", min_tokens, " tokens, not ",
         settings.tokens);
  }
  std::vector<std::vector<Token>> windows;
  if (options.calibration) {
    windows = tools::read_calibration(model, *options.calibration, settings.tokens);
    settings.tokens = 0;
    for (const std::vector<Token>& window : windows)
      settings.tokens += static_cast<int>(window.size());
    if (settings.tokens < min_tokens) {
      fail(ErrorKind::context_overflow, "the calibration text has ", settings.tokens,
           " tokens, and at least ", min_tokens,
           " are needed; give more, or none to have the model write some");
    }
    if (settings.tokens < std::min(ample_tokens, options.calibration_tokens) && observer.notice) {
      observer.notice(concat("the calibration text has only ", settings.tokens,
                             " tokens; some thousands would give a better copy"));
    }
  }
  const Model whole = api::with_weights(model, observer);
  settings.windows = [&] {
    if (options.calibration) return windows;
    return tools::write_calibration(whole, hardware, options.calibration_tokens, observer);
  };
  quantiser::quantize(*parts_of(whole).checkpoint, folder, settings, cpu::kernels_for(hardware.isa),
                      hardware.threads, observer);
}

}  // namespace weir
