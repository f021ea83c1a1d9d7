#include "quantiser/quantize.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "checkpoint/calibrated/format.h"
#include "checkpoint/calibrated/writer.h"
#include "model/decoder.h"
#include "model/footprint.h"
#include "quantiser/bit_plan.h"
#include "quantiser/calibrator.h"
#include "quantiser/rounding.h"
#include "weights/views.h"

namespace weir::quantiser {
namespace {

using checkpoint::TensorSpec;

constexpr float usual_damping = 0.02F;
// A tied head's rows are also read as embeddings, where every direction matters.
constexpr float tied_damping = 0.3F;

/// Keeps each matrix's source alive and at one address, by which the calibrator's calls are told
/// apart.
class Inventory final : public checkpoint::Checkpoint {
 public:
  /// Throws if a part of the model cannot be read, unless the user has asked to leave it out.
  Inventory(const Checkpoint& inner, bool with_mtp) : inner_(inner), config_(inner.config()) {
    if (const std::string fault = inner.vision_encoder().fault; !fault.empty()) {
      fail(ErrorKind::bad_model,
           "the copy would lack the vision encoder, which --mmproj none allows: ", fault);
    }
    config_.mtp &= with_mtp;
    try {
      if (config_.mtp) checkpoint::mtp_of(inner);
    } catch (const Error& error) {
      fail(error.kind(), "the copy would lack the MTP head, which --no-mtp allows: ", error.what());
    }
    checkpoint::calibrated::for_each_stored_tensor(config_, [&](const TensorSpec& spec) {
      if (!spec.is_matrix()) return;
      specs_[(sources_[spec.name] = inner.matrix(spec.name)).get()] = spec;
      weights_ += spec.size();
    });
  }

  const checkpoint::Config& config() const override { return config_; }
  checkpoint::TextAssets text() const override { return inner_.text(); }
  checkpoint::FoundVision vision_encoder() const override { return inner_.vision_encoder(); }
  Source matrix(std::string_view name) const override {
    const auto found = sources_.find(std::string(name));
    return found != sources_.end() ? found->second : inner_.matrix(name);
  }

  const TensorSpec& spec(const MatrixSource& source) const { return specs_.at(&source); }
  std::uint64_t weights() const { return weights_; }

 private:
  const Checkpoint& inner_;
  checkpoint::Config config_;
  std::map<std::string, std::shared_ptr<const MatrixSource>> sources_;
  std::map<const MatrixSource*, TensorSpec> specs_;
  std::uint64_t weights_ = 0;
};

void check_memory(const checkpoint::Checkpoint& checkpoint, const ops::Device& device, int tokens) {
  const model::Footprint footprint = model::measure_footprint(checkpoint, device, Quant::q8);
  std::uint64_t widest = 0;
  std::uint64_t largest = footprint.weight_bytes / checkpoint.config().layers.size();
  for (const WeightInfo& weight : footprint.weights) {
    widest = std::max<std::uint64_t>(widest, weight.columns);
    largest = std::max(largest, weight.bytes);
  }
  // A layer or the head, two copies of a Hessian, the KV, and the activations twice over.
  const std::uint64_t needed =
      largest + 2 * sizeof(float) * widest * widest +
      tokens * (footprint.page_bytes / ops::page_size + 2 * footprint.row_bytes);
  if (const std::uint64_t available = device.available_memory(); needed > available) {
    fail(ErrorKind::resources, "calibrating on ", tokens, " tokens needs ", format_bytes(needed),
         " and ", format_bytes(available), " of memory is free; lower --calibration-tokens");
  }
}

/// Every window as a segment of one batch, which commits no state.
model::Step as_one_step(const std::vector<std::vector<Token>>& windows) {
  model::Step step;
  for (const std::vector<Token>& window : windows) {
    std::vector<std::int32_t> pages(divide_up(window.size(), ops::page_size));
    std::iota(pages.begin(), pages.end(), step.pages.size());
    step.add(window, {}, pages);
  }
  return step;
}

}  // namespace

void quantize(const checkpoint::Checkpoint& checkpoint, const std::filesystem::path& folder,
              const Settings& settings, const cpu::Kernels& kernels, int threads,
              const Observer& observer) {
  const Inventory inventory(checkpoint, settings.mtp);
  const checkpoint::Config& config = inventory.config();
  const BitPlan bits = plan_bits(config, settings.bits_per_weight);
  std::optional<checkpoint::calibrated::Writer> writer;
  std::mutex writing;
  std::uint64_t done = 0;
  const auto round_part = [&](cpu::Context& context, const TensorSpec& spec,
                              const MatrixSource& part, const Hessian& hessian) {
    RotatedRows rows = round_matrix(context, part, hessian, bits.at(spec.name));
    const std::lock_guard lock(writing);
    writer->write(spec, rows);
    if (observer.progress)
      observer.progress("quantising", done += 2 * part.size(), 2 * inventory.weights());
    return rows;
  };
  const auto round = [&](cpu::Context& context, const MatrixSource& source,
                         const Hessian& hessian) {
    return round_part(context, inventory.spec(source), source, hessian);
  };
  Rounder rounder(kernels, threads, usual_damping, round);
  check_memory(inventory, rounder.device(), settings.tokens);
  writer.emplace(inventory, folder, [&](const TensorSpec& spec) { return bits.at(spec.name); });
  const model::Step step = as_one_step(settings.windows());

  cpu::Context& context = rounder.context();
  Calibrator calibrator(rounder);
  model::Decoder decoder(
      inventory, calibrator, Quant::q8,
      {.rows = static_cast<int>(step.tokens.size()), .pages = static_cast<int>(step.pages.size())});
  decoder.forward(step);

  const auto embedding = inventory.matrix("embed_tokens");
  if (config.tied_head) {
    round(context, *embedding, measure_hessian(context, decoder.hidden(), tied_damping));
  } else {
    round(context, *inventory.matrix("lm_head"), rounder.measure(decoder.hidden()));
    round(context, *embedding, identity_hessian(config.hidden));
  }
  if (config.mtp) {
    // An error here costs a few drafts and no quality, so the head is not calibrated.
    checkpoint::for_each_mtp_tensor(config, [&](const TensorSpec& spec) {
      if (spec.is_matrix())
        round(context, *inventory.matrix(spec.name), identity_hessian(spec.columns));
    });
  }
  checkpoint::for_each_tensor(config, [&](const TensorSpec& spec) {
    constexpr int band = 1 << 16;
    for (int first = 0; spec.role == checkpoint::Role::table && first < spec.rows; first += band) {
      const Source rows =
          picked_rows(inventory.matrix(spec.name), std::min(band, spec.rows - first),
                      [first](int row) { return first + row; });
      round_part(context, spec, *rows, identity_hessian(spec.columns));
    }
  });
  writer->finish();
}

}  // namespace weir::quantiser
