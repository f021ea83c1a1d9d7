#include "planner/plan.h"

#include <algorithm>
#include <array>

namespace weir::planner {
namespace {

using Part = Asked::Part;

struct Problem {
  bool fits(const Choice& choice) const { return Needs(sizes, choice).total() <= room.available; }

  const Sizes& sizes;
  const Asked& asked;
  const Room& room;
};

bool is_feasible(const Problem& problem, const Choice& choice) {
  const std::uint64_t host = Needs(problem.sizes, choice).host;
  return problem.fits(choice) && (host == 0 || host + Needs::program <= problem.room.host);
}

std::uint64_t share_for_requests(std::uint64_t free, std::uint64_t needed) {
  return std::min((free - std::min(free, needed)) / 8, std::uint64_t{2} << 30);
}

// Each concession gives up as little as it can, and nothing that was asked for.

void round_coarser(const Problem& problem, Choice& choice) {
  if (problem.asked.quant == Quant::automatic && choice.quant == Quant::q8 &&
      Needs(problem.sizes, modest(choice, problem.asked)).total() > problem.room.dependable) {
    choice.quant = Quant::q4;
  }
}

void keep_weights_compact(const Problem& problem, Choice& choice) {
  const auto layers = std::ssize(problem.sizes.at.at(choice.quant).target.widening);
  while (choice.compact_layers < layers && !problem.fits(modest(choice, problem.asked))) {
    ++choice.compact_layers;
  }
}

void move_layers_to_host(const Problem& problem, Choice& choice) {
  const auto layers = std::ssize(problem.sizes.at.at(choice.quant).target.movable);
  while (choice.host_layers < layers && !problem.fits(modest(choice, problem.asked))) {
    ++choice.host_layers;
  }
}

/// Waiting for the others is then most of a step, so the weights may as well have their faster
/// form. More streams would only want more experts. A little is kept for the context and the cache.
void hold_fewer_experts(const Problem& problem, Choice& choice) {
  constexpr std::uint64_t most_kept = 1 << 30;
  const model::Footprint& target = problem.sizes.at.at(choice.quant).target;
  if (target.experts == 0 || problem.fits(modest(choice, problem.asked))) return;
  Choice least = choice;
  least.compact_layers = 0;
  least.resident_experts = target.active_experts;
  least.streams = problem.asked.streams.value_or(1);
  const std::uint64_t needed = Needs(problem.sizes, modest(least, problem.asked)).total();
  if (needed > problem.room.available) return;
  const std::uint64_t spare = problem.room.available - needed;
  choice = least;
  choice.resident_experts += static_cast<int>(
      std::min<std::uint64_t>((spare - std::min(spare / 8, most_kept)) / target.cell_bytes,
                              target.experts - target.active_experts));
}

/// To a GPU's host, with a second copy for prompts if that fits too. Or else to the disk.
void offload(const Problem& problem, Choice& choice) {
  if (problem.fits(modest(choice, problem.asked))) return;
  const auto without = [&](bool streamed) {
    Choice trial = choice;
    trial.streamed = streamed;
    move_layers_to_host(problem, trial);
    hold_fewer_experts(problem, trial);
    return trial;
  };
  const bool streamed =
      problem.room.host > 0 && is_feasible(problem, modest(without(true), problem.asked));
  choice = without(streamed);
}

/// Not a concession, but it comes before the last two. Beside a GPU, it is the host's memory.
void set_aside_for_requests(const Problem& problem, Choice& choice) {
  if (problem.room.host > 0 || !problem.asked.for_requests) return;
  const Needs needs(problem.sizes, modest(choice, problem.asked));
  choice.request_bytes = share_for_requests(problem.room.available, needs.total());
}

void run_fewer_streams(const Problem& problem, Choice& choice) {
  if (problem.asked.streams) return;
  Choice trial = choice;
  trial.context = modest(choice, problem.asked).context;
  while (trial.streams > 1 && !problem.fits(trial)) --trial.streams;
  choice.streams = trial.streams;
}

void shorten_context(const Problem& problem, Choice& choice) {
  if (problem.asked.context) return;
  choice.context = std::max(longest_context(problem.sizes, choice, problem.room.available),
                            std::min(choice.context, min_context));
}

constexpr std::array concessions = {round_coarser,          keep_weights_compact, offload,
                                    set_aside_for_requests, run_fewer_streams,    shorten_context};

Choice concede(const Problem& problem, Choice choice) {
  for (const auto concession : concessions) concession(problem, choice);
  return choice;
}

/// Adds each optional part in turn, unless it would cost the weights their precision or their
/// speed. A drafter may not cost a stream or half of the context either.
Choice with_optional_parts(const Problem& problem) {
  struct Extra {
    bool Choice::*part;
    bool is_offered;
    bool may_cost_requests;
  };
  const std::array extras = {
      Extra{&Choice::vision, problem.sizes.vision_bytes > 0, true},
      Extra{&Choice::lookup, problem.asked.lookup == Part::if_room, false},
      Extra{&Choice::network, problem.asked.network == Part::if_room, false}};
  Choice wish = ideal(problem.sizes, problem.asked);
  Choice best = concede(problem, wish);
  for (const auto& [part, is_offered, may_cost_requests] : extras) {
    if (!is_offered) continue;
    wish.*part = true;
    const Choice with = concede(problem, wish);
    const bool keeps_requests = with.streams == best.streams && with.context >= best.context / 2 &&
                                with.resident_experts >= best.resident_experts * 15 / 16;
    wish.*part = is_feasible(problem, with) && with.quant == best.quant &&
                 with.compact_layers == best.compact_layers &&
                 (with.resident_experts > 0) == (best.resident_experts > 0) &&
                 (with.host_layers > 0) == (best.host_layers > 0) &&
                 with.streamed == best.streamed && (may_cost_requests || keeps_requests);
    if (wish.*part) best = with;
  }
  return best;
}

/// The cache lives in the memory that running requests are not using.
Plan share_out(const Problem& problem, const Choice& choice) {
  const Needs needs(problem.sizes, choice);
  const std::uint64_t left = problem.room.available - needs.fixed() - needs.state;
  Plan plan{.choice = choice};
  plan.request_bytes = Needs::least_for_requests + choice.request_bytes +
                       share_for_requests(problem.room.host, needs.host + Needs::program);
  // A page more for each stream is the room that the scheduler wants before it admits another.
  const std::uint64_t wanted = (needs.kv + needs.page) * choice.streams;
  plan.kv_bytes = needs.page == 0 ? 0 : std::min(wanted, left / needs.page * needs.page);
  const std::uint64_t cache = problem.asked.cache_size.value_or(left / 2);
  plan.cache_bytes = std::min(cache, left);
  plan.paged_bytes = needs.state + std::min(left, plan.kv_bytes + plan.cache_bytes);
  if (plan.cache_bytes > 0 && needs.slot > 0) {
    plan.spill_bytes = std::min(cache - plan.cache_bytes, (problem.room.host - needs.host) / 2);
  }
  return plan;
}

}  // namespace

Choice ideal(const Sizes& sizes, const Asked& asked) {
  const bool rounds = asked.quant == Quant::automatic && !sizes.is_quantised();
  return {.quant = rounds ? Quant::q8 : asked.quant,
          .chunk = asked.chunk,
          .streams = asked.streams.value_or(default_streams),
          .context = asked.context.value_or(sizes.context),
          .draft_tokens = asked.draft_tokens,
          .cache_dir = asked.cache_dir,
          .lookup = asked.lookup == Part::yes,
          .network = asked.network == Part::yes};
}

Choice modest(Choice choice, const Asked& asked) {
  choice.streams = asked.streams.value_or(1);
  choice.context = asked.context.value_or(std::min(choice.context, useful_context));
  return choice;
}

Choice bare(const Sizes& sizes, const Asked& asked, const Room& room) {
  return concede({sizes, asked, room}, ideal(sizes, asked));
}

std::optional<Plan> fit(const Sizes& sizes, const Asked& asked, const Room& room) {
  const Problem problem{sizes, asked, room};
  if (!is_feasible(problem, bare(sizes, asked, room))) return std::nullopt;
  return share_out(problem, with_optional_parts(problem));
}

Room within_address_space(const Sizes& sizes, const Asked& asked, Room room, std::uint64_t space) {
  const auto reserves_too_much = [&](std::uint64_t available) {
    const std::optional<Plan> plan = fit(sizes, asked, {available, room.dependable});
    if (!plan) return false;
    const Needs needs(sizes, plan->choice);
    return needs.fixed() + (needs.slot > 0 ? 2 : 1) * plan->paged_bytes > space;
  };
  room.is_address_space = space <= room.available || reserves_too_much(room.available);
  std::uint64_t low = 0;
  if (!reserves_too_much(room.available)) return room;
  while (room.available - low > 1 << 20) {
    const std::uint64_t middle = (low + room.available) / 2;
    (reserves_too_much(middle) ? room.available : low) = middle;
  }
  room.available = low;
  return room;
}

int longest_context(const Sizes& sizes, const Choice& choice, std::uint64_t available) {
  const Needs needs(sizes, choice);
  if (needs.total() <= available) return choice.context;
  const std::uint64_t taken = needs.total() - needs.kv;
  return taken >= available ? 0
                            : static_cast<int>((available - taken) / needs.page) * ops::page_size;
}

}  // namespace weir::planner
