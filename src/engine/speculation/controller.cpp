#include "engine/speculation/controller.h"

#include <algorithm>
#include <numeric>

namespace weir::engine {
namespace {

constexpr double caution = 1.1;  // Costs are taken as this much higher, so a tie goes to no drafts.
constexpr double max_credit = 32;

/// The drafts that an offer expects to have accepted, of its first few.
double expected(const Offer& offer, std::size_t count) {
  const auto chances = std::span(offer.chances).first(std::min(count, offer.chances.size()));
  return std::accumulate(chances.begin(), chances.end(), 0.0);
}

int total(std::span<const Choice> choices) {
  int drafts = 0;
  for (const Choice& choice : choices) drafts += choice.count;
  return drafts;
}

struct Allocation {
  std::vector<Choice> choices;
  double rate = 0;  ///< Tokens in the time of a plain step.
};

/// The best plan in which the network drafts no deeper than this. Every row costs the same whoever
/// it is for, so rows are taken from the likeliest down, for as far as is best.
Allocation best_to_depth(std::span<const Stream> streams, const Prices& prices, std::size_t depth) {
  struct Row {
    float chance;
    int stream;
  };
  std::vector<Row> rows;
  std::vector<Choice> choices(streams.size());
  for (int i = 0; i < std::ssize(streams); ++i) {
    const auto& [lookup, network, horizon] = streams[i];
    choices[i].network = expected(network, depth) > expected(lookup, depth);
    std::span chances = choices[i].network ? network.chances : lookup.chances;
    if (choices[i].network) chances = chances.first(std::min(depth, chances.size()));
    for (const float chance : chances) rows.push_back({chance, i});
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::chance);
  rows.resize(std::min(rows.size(), prices.steps.size() - 1));

  Allocation best{choices, static_cast<double>(streams.size())};
  double tokens = best.rate;
  double backlog = 0;
  int deepest = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Stream& stream = streams[rows[i].stream];
    Choice& choice = choices[rows[i].stream];
    tokens += rows[i].chance;
    ++choice.count;
    if (choice.network) {
      deepest = std::max(deepest, choice.count);
      if (choice.count == 1) backlog += prices.prefill * stream.network.backlog / stream.horizon;
    }
    const double extra =
        prices.steps[i + 1] - 1 + prices.pass * prices.network.passes(deepest) + backlog;
    if (const double rate = tokens / (1 + caution * extra); rate > best.rate)
      best = {choices, rate};
  }
  return best;
}

}  // namespace

std::vector<Choice> best_choices(std::span<const Stream> streams, const Prices& prices) {
  std::size_t deepest = 0;
  for (const Stream& stream : streams) deepest = std::max(deepest, stream.network.chances.size());
  Allocation best = best_to_depth(streams, prices, 0);
  for (std::size_t depth = 1; depth <= deepest; ++depth) {
    if (Allocation plan = best_to_depth(streams, prices, depth); plan.rate > best.rate) {
      best = std::move(plan);
    }
  }
  for (Choice& choice : best.choices) choice.network &= choice.count > 0;
  return best.choices;
}

std::vector<Bar> set_bars(std::span<const Stream> streams, std::span<const Choice> choices,
                          const Prices& prices, int stream) {
  auto tokens = static_cast<double>(streams.size());
  int sharers = 0;  // Of the network's passes.
  int deepest = 0;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    const auto [network, count] = choices[i];
    tokens += expected(network ? streams[i].network : streams[i].lookup, count);
    sharers += network;
    if (network) deepest = std::max(deepest, count);
  }
  // Time is priced in the tokens that the plan would give in it.
  const int rows = total(choices);
  const double rate = tokens / (prices.steps[rows] + prices.pass * prices.network.passes(deepest));
  const double pass = prices.network.one_pass ? 0 : rate * prices.pass / sharers;

  const int chosen = choices[stream].count;
  const auto spare = (std::ssize(prices.steps) - 1 - rows) / sharers;
  const auto most = std::min(
      {std::ssize(streams[stream].network.chances), chosen + spare, std::ptrdiff_t{2} * chosen});
  std::vector<Bar> bars;
  for (int count = 1; count <= most; ++count) {
    const int more = (count - chosen) * sharers;
    const double usual = (prices.steps[rows] - 1) / rows;
    const double row =
        more > 0 ? std::max(usual, (prices.steps[rows + more] - prices.steps[rows]) / more) : usual;
    bars.push_back({static_cast<float>(rate * row), static_cast<float>(rate * row + pass)});
  }
  return bars;
}

std::vector<Choice> fixed_choices(std::span<const Stream> streams) {
  std::vector<Choice> choices;
  for (const auto& [lookup, network, horizon] : streams) {
    const bool by_network = !network.chances.empty() && expected(network, network.chances.size()) >=
                                                            expected(lookup, lookup.chances.size());
    choices.push_back(
        {by_network, static_cast<int>((by_network ? network : lookup).chances.size())});
  }
  return choices;
}

std::vector<Choice> Controller::choose(std::span<const Stream> streams, bool timed) {
  prices_ = price(streams);
  std::vector<Choice> choices = best_choices(streams, prices_);
  const auto uses_network = [&] { return std::ranges::any_of(choices, &Choice::network); };
  if (timed && !uses_network()) probe(streams, prices_, choices);
  const int drafts = total(choices);
  if (timed && drafts > 0 && costs_.needs_plain(static_cast<int>(streams.size()), drafts)) {
    choices.assign(streams.size(), {});
  }
  idle_rounds_ = uses_network() ? 0 : idle_rounds_ + 1;
  return choices;
}

Prices Controller::price(std::span<const Stream> streams) const {
  const int count = static_cast<int>(streams.size());
  std::size_t offered = 0;
  for (const auto& [lookup, network, horizon] : streams) {
    offered += std::max(lookup.chances.size(), network.chances.size());
  }
  Prices prices{std::vector<double>(std::min<std::size_t>(offered, max_drafts_) + 1), network_,
                costs_.pass(count), costs_.prefill(count)};
  for (int drafts = 0; drafts < std::ssize(prices.steps); ++drafts) {
    prices.steps[drafts] = costs_.step(count, drafts);
  }
  return prices;
}

/// Look-up's guesses are judged whether or not they are verified. The network's are not, so once it
/// is out of use, only a probe can show that it has become worth its price: one draft for each
/// stream that has none.
void Controller::probe(std::span<const Stream> streams, const Prices& prices,
                       std::vector<Choice>& choices) {
  credit_ = std::min(credit_ + probe_share, max_credit);
  if (idle_rounds_ < probe_rounds) return;
  std::vector<Choice> probing = choices;
  const int before = total(choices);
  int drafts = before;
  double cost = prices.pass;
  for (std::size_t i = 0; i < streams.size() && drafts + 1 < std::ssize(prices.steps); ++i) {
    if (choices[i].count > 0 || streams[i].network.chances.empty()) continue;
    probing[i] = {true, 1};
    ++drafts;
    cost += prices.prefill * streams[i].network.backlog;
  }
  cost += std::max(prices.steps[drafts] - prices.steps[before], 0.0);
  if (drafts == before || cost > credit_) return;
  choices = std::move(probing);
  if (!costs_.needs_plain(static_cast<int>(streams.size()), drafts)) credit_ -= cost;
}

}  // namespace weir::engine
