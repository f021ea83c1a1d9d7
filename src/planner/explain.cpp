#include "planner/explain.h"

#include <algorithm>

#include "base/format.h"

namespace weir::planner {
namespace {

/// What a GPU's host holds.
std::string offloaded(const Sizes& sizes, const Choice& choice) {
  const model::Footprint& target = sizes.at.at(choice.quant).target;
  if (choice.resident_experts > 0) {
    return concat(target.experts - choice.resident_experts, " of each layer's ", target.experts,
                  " experts");
  }
  return concat("the feed-forward weights of ", choice.host_layers, " of the ",
                target.movable.size(), " layers");
}

/// The options that would make the choice fit: at its own precision, and at each that rounds.
std::string remedy(const Sizes& sizes, const Choice& refused, std::uint64_t available) {
  std::string ways;
  for (const Quant quant : {Quant::none, Quant::bf16, Quant::automatic, Quant::q8, Quant::q4}) {
    if (quant != refused.quant && quant != Quant::q8 && quant != Quant::q4) continue;
    Choice choice = refused;
    choice.quant = quant;
    if (quant != refused.quant) choice.compact_layers = 0;
    const int least = std::min(choice.context, min_context);
    if (longest_context(sizes, choice, available) < least) choice.streams = 1;
    choice.context = longest_context(sizes, choice, available);
    if (choice.context < least) continue;
    ways += ways.empty() ? "it would fit with" : ", or";
    if (quant != refused.quant) ways += concat(" --quant ", to_string(quant));
    if (choice.streams < refused.streams) ways += " --streams 1";
    if (choice.context < refused.context) ways += concat(" --context ", choice.context);
  }
  return ways.empty() ? "choose a smaller model, or free some memory" : ways;
}

}  // namespace

std::vector<std::string> notices(const Plan& plan, const Sizes& sizes, const Asked& asked,
                                 const Room& room) {
  const Choice& choice = plan.choice;
  const model::Footprint& target = sizes.at.at(choice.quant).target;
  std::vector<std::string> all;
  const auto say = [&](const auto&... parts) { all.push_back(concat(parts...)); };

  if (choice.compact_layers > 0) {
    const int layers = static_cast<int>(target.widening.size()) - 1;
    say("memory is short, so the IQ1, IQ2 and IQ3 weights of ",
        std::min(choice.compact_layers, layers), " of ", layers,
        " layers stay as small as in their file, and decode several times as slowly");
  } else if (choice.quant == Quant::automatic && target.widened_weights > 0) {
    say(target.widened_weights,
        " weights of the IQ1, IQ2 and IQ3 types are widened to 3 or 4 bits, so they take more "
        "memory and time than their size on disk suggests; Q2_K and Q3_K do not");
  }
  if ((choice.quant == Quant::q8 || choice.quant == Quant::q4) && target.converted_weights > 0) {
    say("--quant ", to_string(choice.quant), " rounds ", target.converted_weights,
        " quantised weights a second time; leave it out to keep them as they are");
  }
  if (asked.quant == Quant::automatic && choice.quant == Quant::q4) {
    say("q8 would need ", format_bytes(Needs(sizes, modest(ideal(sizes, asked), asked)).total()),
        " and this machine can spare ", format_bytes(room.dependable), ", so the weights are q4");
  }
  if (!asked.streams && choice.streams < default_streams) {
    say("memory is short, so only ", choice.streams,
        choice.streams == 1 ? " request runs at once" : " requests run at once");
  }
  if (!asked.context && choice.context < sizes.context) {
    say("the context is ", choice.context,
        " tokens, which is what fits in memory; the model's own limit is ", sizes.context);
  }
  if (plan.spill_bytes > 0) {
    say("the cache holds ", format_bytes(plan.cache_bytes), " on the GPU, and ",
        format_bytes(plan.spill_bytes), " more of snapshots in pinned host memory");
  } else if (asked.cache_size > plan.cache_bytes) {
    say("the cache holds ", format_bytes(plan.cache_bytes), ", which is what fits in memory");
  }
  if (plan.cache_bytes == 0 && asked.cache_dir)
    say("--cache-dir is not used, since --cache-size is 0");
  if (const std::uint64_t host = Needs(sizes, choice).host; host > 0) {
    say(offloaded(sizes, choice), " do not fit on the GPU, and run on the CPU, which is slower; ",
        "they take ", format_bytes(host), " of its memory, ",
        choice.streamed ? "with a copy that the GPU reads prompts with"
                        : "and with room for a second copy the GPU would read prompts alone");
  } else if (choice.resident_experts > 0) {
    say("the experts take ", format_bytes(target.routed_bytes),
        " and do not fit, so memory holds the ", choice.resident_experts, " of each layer's ",
        target.experts,
        " that are used most, and the others are read from disk, which is much slower");
  }
  if (sizes.vision_bytes > 0 && !choice.vision) {
    say("memory is short, so none is set aside for the vision encoder; an image is refused unless ",
        format_bytes(sizes.vision_bytes), " is free when it comes");
  }
  if (asked.lookup != Asked::Part::no && !choice.lookup && !choice.network) {
    say("memory is short, so nothing is drafted");
  } else if (asked.network != Asked::Part::no && !choice.network) {
    say("memory is short, so the MTP head is not used");
  }
  return all;
}

std::string refusal(const Sizes& sizes, const Asked& asked, const Room& room) {
  const Choice choice = bare(sizes, asked, room);
  const Needs needs(sizes, choice);
  if (needs.total() <= room.available) {
    return concat(
        offloaded(sizes, choice), " (", format_bytes(needs.host),
        ") fit neither on the GPU nor in the ", format_bytes(room.host),
        " of host memory that is free; choose a smaller model",
        choice.resident_experts > 0 ? ", or --device cpu, which leaves experts on disk" : "");
  }
  return concat("the model needs ", format_bytes(needs.total()), " at ", to_string(choice.quant),
                " (weights ", format_bytes(needs.weights), ", KV for ", choice.context, " tokens ",
                format_bytes(needs.kv), ", state ", format_bytes(needs.state), ", activations ",
                format_bytes(needs.activations), ") and ", format_bytes(room.available),
                " of memory is free", room.is_address_space ? " under `ulimit -v` or `-d`; " : "; ",
                remedy(sizes, choice, room.available));
}

}  // namespace weir::planner
