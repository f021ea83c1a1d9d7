#include "model/footprint.h"

#include <algorithm>
#include <map>

#include "base/integers.h"
#include "model/layout.h"
#include "weights/coded_source.h"

namespace weir::model {
namespace {

template <class Files>
Footprint measure(const Files& files, const checkpoint::Config& config, const ops::Device& device,
                  Precision precision) {
  const checkpoint::ExpertsConfig& experts = config.experts;
  Footprint footprint;
  if (device.host() && experts.count == 0) footprint.movable.resize(config.layers.size());
  std::map<int, std::vector<Footprint::Movable>> routed;  // By layer.
  std::uint64_t values = 0;
  std::uint64_t unpacked_bytes = 0;
  checkpoint::for_each_tensor(files, [&](const checkpoint::TensorSpec& tensor) {
    if (!tensor.is_matrix() || tensor.role == checkpoint::Role::table) return;
    const auto source = files.matrix(tensor.name);
    const bool is_quantised = source->coded() || source->rotated();
    values += tensor.size();
    if (!is_packed(tensor, config)) {
      const Quant as_stored = is_quantised ? Quant::automatic : Quant::none;
      unpacked_bytes += device.place(*source, weight_format(tensor, *source, as_stored)).bytes;
      return;
    }
    const ops::WeightFormat format = device_format(tensor, *source, config, precision);
    ops::Placement placement = device.place(*source, format);
    const auto add_to = [&](Footprint::Movable& part) {
      part.bytes += placement.bytes;
      if (const ops::Device* host = device.host())
        part.host_bytes += host->place(*source, ops::on_host(format)).bytes;
    };
    if (tensor.in_ffn && tensor.layer < std::ssize(footprint.movable))
      add_to(footprint.movable[tensor.layer]);
    if (tensor.expert >= 0)
      add_to(routed.try_emplace(tensor.layer, experts.count).first->second[tensor.expert]);
    footprint.quantised_weights += is_quantised;
    footprint.converted_weights += is_quantised && placement.type != source->stored_type();
    const bool is_widened = source->coded() && source->coded()->compact_form();
    footprint.widened_weights += is_widened;
    if (is_widened && precision.quant == Quant::automatic && !device.host()) {
      footprint.widening.resize(config.layers.size() + 1);
      footprint.widening[compact_rank(tensor, config)] +=
          placement.bytes - device.place(*source, ops::WeightFormat::compact).bytes;
    }
    footprint.weight_bytes += placement.bytes;
    if (tensor.expert < experts.active) {
      footprint.active_weight_bytes += placement.bytes;
      if (tensor.layer >= 0) footprint.operations_per_token += 2 * tensor.size();
    }
    footprint.weights.push_back({.name = tensor.name,
                                 .rows = tensor.rows,
                                 .columns = tensor.columns,
                                 .stored_type = std::string(source->stored_type()),
                                 .type = std::move(placement.type),
                                 .kernel = std::move(placement.kernel),
                                 .bytes = placement.bytes,
                                 .tuned = placement.tuned});
  });

  const std::uint64_t bytes = footprint.weight_bytes + unpacked_bytes;
  footprint.bits_per_weight = 8 * static_cast<double>(bytes) / static_cast<double>(values);

  for (const auto& [layer, each] : routed) {
    using Movable = Footprint::Movable;
    const std::uint64_t largest = std::ranges::max(each, {}, &Movable::bytes).bytes;
    footprint.experts = experts.count;
    footprint.active_experts = experts.active;
    for (const Movable& expert : each) footprint.routed_bytes += expert.bytes;
    footprint.cell_bytes += largest;
    footprint.host_cell_bytes += std::ranges::max(each, {}, &Movable::host_bytes).host_bytes;
    footprint.expert_bytes = std::max(footprint.expert_bytes, largest);
  }
  if (!device.host()) {
    footprint.read_bytes =
        std::min(4 * ops::ExpertCache::wave, experts.count) * footprint.expert_bytes;
  }

  const SequenceLayout layout(config, precision, device);
  footprint.slot_bytes = layout.slot_bytes;
  footprint.page_bytes = layout.page_bytes;

  // The FFN's values are held twice: as they are, and encoded for the next product.
  const std::uint64_t ffn = experts.count == 0 ? config.ffn_width
                                               : experts.active * (experts.width + config.hidden) +
                                                     experts.shared_width + config.hidden;
  const std::uint64_t residual = config.residual.streams == 1
                                     ? 3 * config.hidden
                                     : 3 * (config.residual_width() + config.hidden);
  footprint.row_bytes = sizeof(float) * (residual + layout.scratch_width + 2 * ffn);
  footprint.log_bytes = sizeof(float) * layout.log_width;
  return footprint;
}

}  // namespace

Footprint measure_footprint(const checkpoint::Checkpoint& checkpoint, const ops::Device& device,
                            Precision precision) {
  Footprint footprint = measure(checkpoint, checkpoint.config(), device, precision);
  footprint.row_bytes = device.row_bytes(footprint.row_bytes);
  const checkpoint::Config& config = checkpoint.config();
  const bool has_vocabulary = config.purpose == checkpoint::Purpose::text;
  footprint.output_bytes = sizeof(float) * 2 * (has_vocabulary ? config.vocabulary : config.hidden);
  return footprint;
}

Footprint measure_footprint(const checkpoint::DraftHead& drafter, const ops::Device& device,
                            Precision precision) {
  Footprint footprint = measure(drafter, drafter.config, device, precision);
  const std::uint64_t row = sizeof(float) * drafter.config.residual_width();
  // Its inputs are held twice, apart and joined, beside a few rows of its own.
  const std::uint64_t inputs = drafter.dflash ? drafter.dflash->target_layers.size() : 2;
  footprint.row_bytes = device.row_bytes(footprint.row_bytes + (2 * inputs + 4) * row);
  if (!drafter.dflash) footprint.slot_bytes = round_up(row, 256);
  return footprint;
}

}  // namespace weir::model
