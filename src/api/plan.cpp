#include "api/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "api/devices.h"
#include "api/images.h"
#include "api/model_parts.h"
#include "api/readiness.h"
#include "base/error.h"
#include "engine/memory_plan.h"

namespace weir {
namespace {

constexpr int whole_prompt_context = 8192;  // What deciders are trained to read.
constexpr int gpu_chunk = 2048;  // Gives each multiprocessor several tiles, and each expert one.

/// Where each token attends to those after it, a prompt is read in one step, and no part of the
/// work can serve another. Returns what that overrides, as notices.
std::vector<std::string> read_whole_prompts(EngineOptions& options, int limit) {
  if (options.context == 0) options.context = std::min(limit, whole_prompt_context);
  std::vector<std::string> notices;
  if (options.chunk > 0 && options.chunk < options.context) {
    notices.emplace_back("--chunk is not used, since this model reads each prompt whole");
  }
  if (options.cache_size > 0U || !options.cache_dir.empty()) {
    notices.emplace_back("nothing is cached, since this model's attention is not causal");
  }
  options.chunk = std::max(options.chunk, options.context);
  options.cache_size = 0;
  options.cache_dir.clear();
  return notices;
}

engine::Host host_of(const ops::Device& device, const checkpoint::Config& config) {
  if (!device.host()) return {};
  return {device.host()->available_memory(),
          config.experts.count > 0 ? static_cast<int>(config.layers.size()) : 0};
}

}  // namespace

api::Plan::Plan(const Model& opened, const EngineOptions& asked, const Observer& observer,
                When when)
    : model(opened), drafters(model, asked, observer) {
  EngineOptions options = choose_hardware(asked);
  const int limit = model.info().context;
  if (options.context > limit) {
    fail(ErrorKind::invalid_argument, "a context of ", options.context,
         " is past this model's limit of ", limit, " tokens; lower --context");
  }
  std::vector<std::string> notices;
  if (!model.parts().checkpoint->config().causal) notices = read_whole_prompts(options, limit);
  OpenDevice open = open_device(options);
  device = std::move(open.device);
  gpu = open.gpu;
  options.device = gpu ? DeviceKind::cuda : DeviceKind::cpu;
  if (gpu && options.chunk == 0) options.chunk = gpu_chunk;
  const engine::Host host = host_of(*device, model.parts().checkpoint->config());
  const std::uint64_t dependable = device->dependable_memory();
  const std::uint64_t available =
      std::max(device->available_memory(), when == When::ever ? dependable : 0);
  VisionPlan encoder(model, *device, options.quant);
  // Measuring visits every tensor, and the plan is tried with and without each optional part.
  std::map<std::pair<Quant, int>, model::Footprint> measured;
  const auto footprint_at = [&](Quant quant, int layers) {
    model::Precision precision(quant, options.kv);
    precision.host_layers = layers;
    const std::pair key(quant, layers);
    if (!measured.contains(key)) {
      measured.emplace(key,
                       model::measure_footprint(*model.parts().checkpoint, *device, precision));
    }
    model::Footprint footprint = drafters.footprint(measured.at(key), *device, precision);
    if (gpu) footprint.row_bytes = gpu->row_bytes(footprint.row_bytes);
    return footprint;
  };
  std::vector<engine::OptionalPart> parts;
  encoder.offer(parts);
  drafters.offer(parts);
  engine::MemoryPlan memory = engine::plan_with_parts(parts, [&] {
    EngineOptions chosen = options;
    if (drafters.empty()) chosen.draft = Draft::none;
    const auto left = [&](std::uint64_t bytes) { return bytes - std::min(encoder.share(), bytes); };
    return engine::plan_with_host(chosen, limit, {left(available), left(dependable)}, host,
                                  footprint_at);
  });
  fixed_bytes = memory.fixed_bytes + encoder.share();
  paged_bytes = memory.settings.memory_bytes;
  drafters.settle(memory, *device);
  memory.notices.insert(memory.notices.begin(), open.notices.begin(), open.notices.end());
  memory.notices.insert(memory.notices.end(), notices.begin(), notices.end());
  memory.options.kv = model::Precision(memory.options.quant, options.kv).kv;
  host_layers = memory.host_layers;
  capacity = memory.capacity;
  settings = memory.settings;
  model::Footprint& footprint = memory.footprint;
  info = {.options = memory.options,
          .weights = std::move(footprint.weights),
          .weight_bytes = footprint.weight_bytes + footprint.host_bytes,
          .bits_per_weight = footprint.bits_per_weight,
          .active_weight_bytes = footprint.active_weight_bytes,
          .state_bytes = footprint.slot_bytes,
          .kv_bytes_per_token = footprint.page_bytes / ops::page_size,
          .kv_bytes = memory.kv_bytes,
          .activation_bytes = memory.activation_bytes,
          .available_bytes = available,
          .operations_per_token = footprint.operations_per_token,
          .notices = std::move(memory.notices),
          .gpu = open.finding};
  encoder.add_to(*this);
  drafters.describe(info);
  info.draft_bytes = footprint.draft_bytes;
  if (info.options.quant == Quant::q4 && footprint.quantised_weights == 0 &&
      !model.parts().is_random) {
    info.notices.emplace_back(
        "rounding to q4 at load costs quality; `weir quantize` makes a much better copy");
  }
  if (const auto notice = slow_route_notice(info, asked.isa)) info.notices.push_back(*notice);
}

api::Plan api::Plan::with_downloads(const Model& opened, EngineOptions options,
                                    const Observer& observer) {
  hub::Location drafter;
  {
    Plan plan(opened, options, observer);
    drafter = plan.drafters.location();
    if (!opened.parts().location.download && !drafter.download) return plan;
  }
  if (drafter.download) drafter.download(observer);
  const std::string drafter_name = std::exchange(options.draft_model, drafter.path);
  Plan plan(with_weights(opened, observer), options, observer);
  plan.info.options.draft_model = drafter_name;
  return plan;
}

void api::Plan::check_files() const {
  model.parts().files->check_unchanged();
  drafters.check_unchanged();
}

model::Precision api::Plan::precision() const {
  model::Precision chosen(info.options.quant, info.options.kv);
  chosen.host_layers = host_layers;
  return chosen;
}

void api::Plan::claim_memory() const {
  if (gpu) gpu->claim(fixed_bytes, paged_bytes);
}

EngineInfo plan(const Model& model, const EngineOptions& options) {
  return api::Plan(model, options).info;
}

}  // namespace weir
