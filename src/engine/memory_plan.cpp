#include "engine/memory_plan.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/integers.h"
#include "engine/cache/disk.h"

namespace weir::engine {
namespace {

constexpr int default_chunk = 512;
constexpr int default_streams = 16;
constexpr int min_outputs = 16;       // So that scoring a prompt seldom reads the head.
constexpr int useful_context = 4096;  // Below this, coarser weights are the better way to save.
constexpr int min_context = 512;
constexpr std::uint64_t overhead = 96 << 20;  // The program, the tokenizer, stacks and buffers.
constexpr std::uint64_t default_cache_dir_size = std::uint64_t{16} << 30;

/// One stream may have all its drafts, and many streams a few each: past that, a row costs a step
/// as much as a stream does.
int draft_rows(const EngineOptions& options, int streams) {
  if (options.draft == Draft::none) return 0;
  if (options.draft_tokens > 0) return streams * options.draft_tokens;
  return std::max(Drafting::max, 3 * streams);
}

/// The drafts, and the newest token of each stream that has any.
int logged_rows(int streams, int drafts) { return drafts + std::min(streams, drafts); }

/// The sizes of one way to run the model.
class Budget {
 public:
  Budget(const model::Footprint& footprint, const EngineOptions& options, std::uint64_t available)
      : footprint_(footprint),
        options_(options),
        chunk_(options.chunk > 0 ? options.chunk : default_chunk),
        staging_(options.cache_dir.empty()
                     ? 0
                     : Disk::buffer_bytes(footprint.page_bytes, footprint.slot_bytes)),
        available_(available) {}

  int chunk() const { return chunk_; }

  std::uint64_t activations(int streams) const {
    const int drafts = draft_rows(options_, streams);
    return footprint_.row_bytes * (chunk_ + streams + drafts) +
           footprint_.log_bytes * logged_rows(streams, drafts) +
           footprint_.output_bytes * std::max(streams + drafts, min_outputs);
  }

  std::uint64_t kv(int context) const {
    return footprint_.page_bytes * divide_up(context, ops::page_size);
  }

  std::uint64_t total(int streams, int context) const {
    return overhead + staging_ + footprint_.weight_bytes + footprint_.draft_bytes +
           activations(streams) + footprint_.slot_bytes * streams + kv(context);
  }

  bool fits(int streams, int context) const { return total(streams, context) <= available_; }

  /// As many as are left room for, up to `wanted`.
  std::uint64_t pages(int streams, std::uint64_t wanted) const {
    if (!fits(streams, 0)) return 0;
    if (footprint_.page_bytes == 0) return wanted;
    return std::min(wanted, (available_ - total(streams, 0)) / footprint_.page_bytes);
  }

  int longest_context(int streams, int limit) const {
    const std::uint64_t tokens = pages(streams, divide_up(limit, ops::page_size)) * ops::page_size;
    return static_cast<int>(std::min<std::uint64_t>(limit, tokens));
  }

 private:
  const model::Footprint& footprint_;
  const EngineOptions& options_;
  int chunk_;
  std::uint64_t staging_;
  std::uint64_t available_;
};

/// The options that would make the model fit, as advice.
std::string remedy(const EngineOptions& options, Quant quant, int context, std::uint64_t available,
                   const std::function<model::Footprint(Quant)>& footprint_at) {
  const int streams = std::max(options.streams, 1);
  std::vector<std::string> ways;
  for (const Quant other : {Quant::none, Quant::automatic, Quant::q8, Quant::q4}) {
    if ((other == Quant::none || other == Quant::automatic) && quant != other) continue;
    const model::Footprint footprint = footprint_at(other);
    const Budget budget(footprint, options, available);
    std::string way = other == quant ? "" : concat(" --quant ", to_string(other));
    const int fewer = budget.fits(streams, std::min(context, min_context)) ? streams : 1;
    if (fewer < streams) way += " --streams 1";
    const int longest = budget.longest_context(fewer, context);
    if (longest < context) way += concat(" --context ", longest);
    if (longest >= std::min(context, min_context)) ways.push_back(way);
  }
  if (ways.empty()) return "choose a smaller model, or free some memory";
  std::string advice = "it would fit with";
  for (const std::string& way : ways) advice += (&way == ways.data() ? "" : ", or") + way;
  return advice;
}

/// What becomes of a checkpoint's quantised weights, if that has a cost.
std::optional<std::string> quantised_notice(const model::Footprint& footprint, Quant quant) {
  if (quant == Quant::automatic && footprint.widened_weights > 0) {
    return concat(footprint.widened_weights,
                  " weights of the IQ1, IQ2 and IQ3 types are widened to 3 or 4 bits, so they take "
                  "more memory and time than their size on disk suggests; Q2_K and Q3_K do not");
  }
  if ((quant == Quant::q8 || quant == Quant::q4) && footprint.converted_weights > 0) {
    return concat("--quant ", to_string(quant), " rounds ", footprint.converted_weights,
                  " quantised weights a second time; leave it out to keep them as they are");
  }
  return std::nullopt;
}

/// Nothing if it is refused for want of memory.
std::optional<MemoryPlan> attempt_plan(const std::function<MemoryPlan()>& planner) {
  try {
    return planner();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
    return std::nullopt;
  }
}

}  // namespace

MemoryPlan plan_memory(const EngineOptions& options, int model_context, Room room,
                       const std::function<model::Footprint(Quant)>& footprint_at,
                       std::uint64_t host_bytes) {
  const std::uint64_t available = room.available;
  MemoryPlan plan{.options = options};
  EngineOptions& chosen = plan.options;
  const int min_streams = std::max(options.streams, 1);
  const auto context_or = [&](int tokens) {
    return options.context > 0 ? options.context : std::min(model_context, tokens);
  };

  plan.footprint = footprint_at(chosen.quant);
  if (options.quant == Quant::automatic && plan.footprint.quantised_weights == 0) {
    chosen.quant = Quant::q8;
    plan.footprint = footprint_at(chosen.quant);
  }
  if (const auto notice = quantised_notice(plan.footprint, chosen.quant))
    plan.notices.push_back(*notice);
  const Budget budget(plan.footprint, options, available);
  if (options.quant == Quant::automatic && chosen.quant == Quant::q8 &&
      budget.total(min_streams, context_or(useful_context)) > room.dependable) {
    plan.notices.push_back(concat(
        "q8 would need ", format_bytes(budget.total(min_streams, context_or(useful_context))),
        " and this machine can spare ", format_bytes(room.dependable), ", so the weights are q4"));
    chosen.quant = Quant::q4;
    plan.footprint = footprint_at(chosen.quant);
  }

  if (const int context = context_or(min_context); !budget.fits(min_streams, context)) {
    fail(ErrorKind::resources, "the model needs ", format_bytes(budget.total(min_streams, context)),
         " at ", to_string(chosen.quant), " (weights ",
         format_bytes(plan.footprint.weight_bytes + plan.footprint.draft_bytes), ", KV for ",
         context, " tokens ", format_bytes(budget.kv(context)), ", state ",
         format_bytes(plan.footprint.slot_bytes * min_streams), ", activations ",
         format_bytes(budget.activations(min_streams)), ") and ", format_bytes(available),
         " of memory is free; ", remedy(options, chosen.quant, context, available, footprint_at));
  }

  chosen.chunk = budget.chunk();
  if (options.streams == 0) {
    chosen.streams = default_streams;
    while (chosen.streams > 1 && !budget.fits(chosen.streams, context_or(useful_context)))
      --chosen.streams;
    if (chosen.streams < default_streams) {
      plan.notices.push_back(
          concat("memory is short, so only ", chosen.streams, " requests run at once"));
    }
  }
  chosen.context = budget.longest_context(chosen.streams, context_or(model_context));
  if (options.context == 0 && chosen.context < model_context) {
    plan.notices.push_back(
        concat("the context is ", chosen.context,
               " tokens, which is what fits in memory; the model's own limit is ", model_context));
  }

  // A page more for each stream is the room that the scheduler wants before it admits another.
  const std::uint64_t stream_pages = divide_up(chosen.context, ops::page_size) + 1;
  plan.activation_bytes = budget.activations(chosen.streams);
  plan.fixed_bytes = budget.total(chosen.streams, 0) - plan.footprint.slot_bytes * chosen.streams;
  plan.kv_bytes =
      plan.footprint.page_bytes * budget.pages(chosen.streams, chosen.streams * stream_pages);

  // The cache lives in the memory that running requests are not using.
  const std::uint64_t left = available - budget.total(chosen.streams, 0);
  const std::uint64_t cache_size = std::min(options.cache_size.value_or(left / 2), left);
  const std::uint64_t spill_room =
      (host_bytes - std::min(host_bytes, plan.footprint.host_bytes)) / 2;
  const bool spills =
      options.cache_size > cache_size && cache_size > 0 && plan.footprint.slot_bytes > 0;
  const std::uint64_t spill = spills ? std::min(*options.cache_size - cache_size, spill_room) : 0;
  if (spill > 0) {
    plan.notices.push_back(concat("the cache holds ", format_bytes(cache_size), " on the GPU, and ",
                                  format_bytes(spill), " more of snapshots in pinned host memory"));
  } else if (options.cache_size > cache_size) {
    plan.notices.push_back(
        concat("the cache holds ", format_bytes(cache_size), ", which is what fits in memory"));
  }
  if (cache_size == 0 && !options.cache_dir.empty()) {
    plan.notices.emplace_back("--cache-dir is not used, since --cache-size is 0");
  }
  chosen.cache_size = cache_size + spill;
  if (options.cache_dir_size == 0) chosen.cache_dir_size = default_cache_dir_size;

  plan.settings = {.chunk = chosen.chunk,
                   .streams = chosen.streams,
                   .memory_bytes = plan.footprint.slot_bytes * chosen.streams +
                                   std::min(left, plan.kv_bytes + cache_size),
                   .cache_bytes = cache_size,
                   .spill_bytes = spill,
                   .cache_dir = chosen.cache_dir,
                   .cache_dir_bytes = chosen.cache_dir_size,
                   .cache_dir_age = std::chrono::duration<double, std::chrono::days::period>(
                       options.cache_dir_days),
                   .drafting = {.fixed = options.draft_tokens,
                                .rows = draft_rows(options, chosen.streams),
                                .simulated_acceptance = options.simulated_acceptance}};
  plan.capacity = capacity_for(plan.settings, plan.footprint.page_bytes, plan.footprint.slot_bytes);
  return plan;
}

MemoryPlan plan_with_host(const EngineOptions& options, int model_context, Room room,
                          const Host& host,
                          const std::function<model::Footprint(Quant, int)>& footprint_at) {
  const auto plan_at = [&](int layers) {
    const auto footprint = [&](Quant quant) { return footprint_at(quant, layers); };
    return plan_memory(options, model_context, room, footprint, host.bytes);
  };
  const auto suffices = [&](int layers) {
    const auto plan = attempt_plan([&] { return plan_at(layers); });
    return plan && (options.context > 0 ||
                    plan->options.context >= std::min(model_context, useful_context));
  };
  if (host.expert_layers == 0 || suffices(0)) return plan_at(0);

  int too_few = 0;
  int layers = host.expert_layers;
  while (layers - too_few > 1) {
    const int middle = (too_few + layers) / 2;
    (suffices(middle) ? layers : too_few) = middle;
  }
  MemoryPlan plan = plan_at(layers);
  const std::string experts = concat("the experts of ", layers, " of the ", host.expert_layers,
                                     " layers (", format_bytes(plan.footprint.host_bytes), ')');
  if (plan.footprint.host_bytes + overhead > host.bytes) {
    fail(ErrorKind::resources, experts, " fit neither on the GPU nor in the ",
         format_bytes(host.bytes), " of host memory that is free; choose a smaller model");
  }
  plan.host_layers = layers;
  plan.notices.push_back(
      concat(experts, " do not fit on the GPU, and run on the CPU, which is much slower"));
  return plan;
}

MemoryPlan plan_with_parts(std::span<const OptionalPart> parts,
                           const std::function<MemoryPlan()>& planner) {
  for (const OptionalPart& part : parts) *part.included = false;
  MemoryPlan plan = planner();
  for (const OptionalPart& part : parts) {
    *part.included = true;
    std::optional<MemoryPlan> with = attempt_plan(planner);
    const EngineOptions& without = plan.options;
    *part.included = with && with->options.quant == without.quant &&
                     (!part.yields_to_requests || (with->options.streams == without.streams &&
                                                   with->options.context >= without.context / 2));
    if (*part.included) plan = std::move(*with);
  }
  return plan;
}

model::Capacity capacity_for(const Settings& settings, std::uint64_t page_bytes,
                             std::uint64_t slot_bytes) {
  const auto count = [](std::uint64_t bytes, std::uint64_t each) {
    return each == 0 ? 0 : static_cast<int>(std::min<std::uint64_t>(bytes / each, 1 << 30));
  };
  // A stream that resumes reads one slot and writes another.
  const std::uint64_t for_slots = 2 * slot_bytes * settings.streams + settings.cache_bytes;
  const int drafts = settings.drafting.rows;
  return {
      .rows = settings.chunk + settings.streams + drafts,
      .outputs = std::max(settings.streams + drafts, min_outputs),
      .pages = count(settings.memory_bytes, page_bytes),
      .slots = count(std::min(settings.memory_bytes, for_slots) + settings.spill_bytes, slot_bytes),
      .logged_rows = logged_rows(settings.streams, drafts)};
}

}  // namespace weir::engine
