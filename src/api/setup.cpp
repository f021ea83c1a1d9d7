#include "api/setup.h"

#include <algorithm>
#include <utility>

#include "api/devices.h"
#include "api/model_parts.h"
#include "api/readiness.h"
#include "base/error.h"
#include "model/vision_encoder.h"
#include "os/system.h"
#include "planner/explain.h"
#include "weir/image_file.h"

namespace weir {
namespace {

constexpr int whole_prompt_context = 8192;  // What deciders are trained on.
constexpr int streams_of_short_texts = 64;  // To fill a step with texts of a few words.
constexpr std::uint64_t default_cache_dir_size = std::uint64_t{16} << 30;

/// Where each token attends to those after it, a prompt is prefilled in one step, and no part of
/// the work can serve another. Returns what that overrides, as notices.
std::vector<std::string> prefill_whole_prompts(EngineOptions& options, int limit) {
  if (options.context == 0) options.context = std::min(limit, whole_prompt_context);
  std::vector<std::string> notices;
  if (options.chunk > 0 && options.chunk < options.context) {
    notices.emplace_back("--chunk is not used, since this model prefills each prompt whole");
  }
  if (options.cache_size > 0U || !options.cache_dir.empty()) {
    notices.emplace_back("nothing is cached, since this model's attention is not causal");
  }
  options.chunk = std::max(options.chunk, options.context);
  options.cache_size = 0;
  options.cache_dir.clear();
  return notices;
}

/// Whether it embeds or ranks, and a stream costs it no state.
bool reads_short_texts(const checkpoint::Config& config) {
  return config.purpose != checkpoint::Purpose::text &&
         count_layers(config, checkpoint::Mixer::delta) == 0;
}

planner::Asked ask(const EngineOptions& options, const api::Drafters& drafters,
                   const ops::Device& device) {
  const auto if_set = [](int value) { return value > 0 ? std::optional(value) : std::nullopt; };
  return {.quant = options.quant,
          .chunk = if_set(options.chunk).value_or(device.default_chunk()),
          .streams = if_set(options.streams),
          .context = if_set(options.context),
          .cache_size = options.cache_size,
          .cache_dir = !options.cache_dir.empty(),
          .draft_tokens = options.draft_tokens,
          .lookup = drafters.lookup_wanted,
          .network = drafters.network_wanted,
          .for_requests = !options.shared};
}

planner::Room room_on(const ops::Device& device, api::Setup::When when, std::uint64_t most) {
  const std::uint64_t dependable = device.dependable_memory();
  const std::uint64_t at_least = when == api::Setup::When::ever ? dependable : 0;
  return {.available = std::min(std::max(device.available_memory(), at_least), most),
          .dependable = dependable,
          .host = device.host() ? device.host()->available_memory() : 0};
}

/// Null if the model has none. Its sizes go into `info`; it loads when the first image comes.
std::shared_ptr<model::ImageEncoder> open_vision_encoder(const checkpoint::Checkpoint& checkpoint,
                                                         ops::Device& device,
                                                         const EngineOptions& options,
                                                         EngineInfo& info) {
  const auto vision = checkpoint.vision();
  if (!vision) return nullptr;
  auto encoder = std::make_shared<model::VisionEncoder>(
      vision, device, model::settle(options.quant, options.kv, checkpoint, device));
  model::VisionFootprint footprint(*vision, device, options.quant);
  info.vision_weights = std::move(footprint.matrices);
  info.vision_bytes = footprint.bytes;
  info.vision_activation_bytes =
      encoder->activation_bytes(std::min(default_image_pixels, vision->config().max_pixels));
  return encoder;
}

/// The options, with every choice made.
EngineOptions settle(EngineOptions options, const planner::Plan& plan, Kv kv) {
  options.quant = plan.choice.quant;
  options.kv = kv;
  options.chunk = plan.choice.chunk;
  options.streams = plan.choice.streams;
  options.context = plan.choice.context;
  options.cache_size = plan.cache_bytes + plan.spill_bytes;
  if (options.cache_dir_size == 0) options.cache_dir_size = default_cache_dir_size;
  return options;
}

engine::Settings settings_for(const planner::Plan& plan, const EngineOptions& options) {
  using Days = std::chrono::duration<double, std::chrono::days::period>;
  return {.chunk = options.chunk,
          .streams = options.streams,
          .memory_bytes = plan.paged_bytes,
          .cache_bytes = plan.cache_bytes,
          .spill_bytes = plan.spill_bytes,
          .cache_dir = options.cache_dir,
          .cache_dir_bytes = options.cache_dir_size,
          .cache_dir_age = Days(options.cache_dir_days),
          .drafting = {.lookup = plan.choice.lookup,
                       .fixed = options.draft_tokens,
                       .rows = plan.choice.draft_rows(),
                       .simulated_acceptance = options.simulated_acceptance,
                       .is_foreign = options.draft == Draft::model}};
}

void describe_sizes(model::Footprint target, const planner::Needs& needs, EngineInfo& info) {
  info.weights = std::move(target.weights);
  info.weight_bytes = needs.weights - info.draft_bytes;
  info.bits_per_weight = target.bits_per_weight;
  info.active_weight_bytes = target.active_weight_bytes;
  info.operations_per_token = target.operations_per_token;
  info.state_bytes = needs.slot;
  info.kv_bytes_per_token = needs.page / ops::page_size;
  info.activation_bytes = needs.activations;
}

}  // namespace

api::Setup::Setup(const Model& opened, const EngineOptions& options, const Observer& observer,
                  When when)
    : model(opened), drafters(model, options, observer) {
  const checkpoint::Checkpoint& checkpoint = *parts_of(model).checkpoint;
  const int limit = model.info().context;
  if (options.context > limit) {
    fail(ErrorKind::invalid_argument, "a context of ", options.context,
         " is past this model's limit of ", limit, " tokens; lower --context");
  }
  const auto note = [&](const std::vector<std::string>& more) {
    info.notices.insert(info.notices.end(), more.begin(), more.end());
  };
  info.options = choose_hardware(options);
  OpenDevice open = open_device(info.options);
  device = std::move(open.device);
  info.options.device = open.kind;
  info.gpu = open.finding;
  note(open.notices);
  if (!checkpoint.config().causal) note(prefill_whole_prompts(info.options, limit));
  if (options.streams == 0 && reads_short_texts(checkpoint.config())) {
    info.options.streams = streams_of_short_texts;
  }
  const auto encoder = open_vision_encoder(checkpoint, *device, options, info);

  planner::Sizes sizes =
      planner::measure(checkpoint, drafters.network ? &*drafters.network : nullptr, *device,
                       options.quant, options.kv);
  sizes.vision_bytes = info.vision_bytes + info.vision_activation_bytes;
  const planner::Asked asked = ask(info.options, drafters, *device);
  const std::uint64_t most = options.memory > 0 ? options.memory : UINT64_MAX;
  planner::Room room = room_on(*device, when, most);
  if (const auto space = system::address_space(); space && !device->host()) {
    room = planner::within_address_space(sizes, asked, room, *space);
  }
  const std::optional<planner::Plan> plan = planner::fit(sizes, asked, room);
  if (!plan) fail(ErrorKind::resources, planner::refusal(sizes, asked, room));
  note(planner::notices(*plan, sizes, asked, room));

  const planner::Choice& choice = plan->choice;
  const planner::Needs needs(sizes, choice);
  auto& [target, drafter] = sizes.at.at(choice.quant);
  precision = model::settle(choice.quant, options.kv, checkpoint, *device);
  info.options = settle(info.options, *plan, precision.kv);
  info.kv_bytes = plan->kv_bytes;
  info.request_bytes = plan->request_bytes;
  info.available_bytes =
      when == When::now ? room.available : room_on(*device, When::now, most).available;
  info.needed_bytes = needs.total() - choice.request_bytes;
  precision.compact_layers = choice.compact_layers;
  precision.host_layers = choice.host_layers;
  precision.resident_experts = info.resident_experts = choice.resident_experts;
  precision.streamed = choice.streamed;
  claim = {needs.weights, needs.fixed() - needs.weights, plan->paged_bytes};
  drafters.keep(choice, info);

  engine::Settings settings = settings_for(*plan, info.options);
  settings.cache_stretches = !asked.cache_size && plan->cache_bytes > 0;
  settings.notice = observer.notice;
  settings.image_encoder = encoder;
  allotment = engine::allot(settings, target, choice.network ? drafter : model::Footprint(),
                            choice.network && sizes.is_draft_model);
  if (choice.compact_layers > 0) target = model::measure_footprint(checkpoint, *device, precision);
  info.draft_bytes = choice.network ? drafter.weight_bytes : 0;
  describe_sizes(std::move(target), needs, info);
  if (choice.quant == Quant::q4 && !sizes.is_quantised() && !parts_of(model).is_random) {
    note({"rounding to q4 at load costs quality; `weir quantize` makes a much better copy"});
  }
  if (const auto notice = slow_route_notice(info, options.isa)) note({*notice});
}

api::Setup api::Setup::with_downloads(const Model& opened, EngineOptions options,
                                      const Observer& observer) {
  hub::Location drafter;
  {
    Setup setup(opened, options, observer);
    drafter = setup.drafters.location;
    if (!parts_of(opened).location.download && !drafter.download) return setup;
  }
  if (drafter.download) drafter.download(observer);
  const std::string drafter_name = std::exchange(options.draft_model, drafter.path.string());
  Setup setup(with_weights(opened, observer), options, observer);
  setup.info.options.draft_model = drafter_name;
  return setup;
}

void api::Setup::check_files() const {
  parts_of(model).files->check_unchanged();
  if (drafters.files) drafters.files->check_unchanged();
}

std::unique_ptr<engine::NetworkDrafter> api::Setup::load_drafter(model::Decoder& target,
                                                                 const Observer& observer) const {
  if (!drafters.network) return nullptr;
  return engine::make_drafter(*drafters.network, allotment.draft_model, *parts_of(model).checkpoint,
                              target, precision, observer);
}

EngineInfo plan(const Model& model, const EngineOptions& options) {
  using enum api::Setup::When;
  return api::Setup(model, options, {}, options.shared ? ever : now).info;
}

void download(const Model& model, const EngineOptions& options, const Observer& observer) {
  api::Setup::with_downloads(model, options, observer);
}

}  // namespace weir
