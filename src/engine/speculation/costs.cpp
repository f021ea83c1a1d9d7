#include "engine/speculation/costs.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::engine {
namespace {

constexpr int comparable = 4;    // Rounds after a plain step that are timed against it.
constexpr int plain_every = 64;  // Rounds, when every size in use has been timed.
constexpr int forget_every = 256;

/// Steps of about one size share their timings.
int size_class(int streams, int drafts) { return divide_up(drafts, std::max(1, streams / 4)); }

/// Until a step has been timed: reading the weights is worth eight rows of arithmetic.
double first_slope(int streams) { return 1.0 / (streams + 8); }

}  // namespace

void Costs::Samples::add(double value, int max) {
  values_.push_back(value);
  if (size() > max) drop_oldest();
}

void Costs::Samples::drop_oldest() {
  if (!values_.empty()) values_.erase(values_.begin());
}

void Costs::Samples::pool(const Samples& other) {
  values_.insert(values_.end(), other.values_.begin(), other.values_.end());
}

double Costs::Samples::median() const {
  std::vector<double> sorted = values_;
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

double Costs::Samples::estimate(double guess) const {
  Samples all = *this;
  all.values_.push_back(guess);
  return all.median();
}

const Costs::Load& Costs::load(int streams) const {
  const auto [entry, is_new] = loads_.try_emplace(streams);
  if (is_new) entry->second.usual_slope = first_slope(streams);
  return entry->second;
}

double Costs::step(int streams, int drafts) const {
  const Load& known = load(streams);
  const auto found = known.slopes.find(size_class(streams, drafts));
  if (found == known.slopes.end()) return 1 + drafts * known.usual_slope;
  return 1 + drafts * found->second.estimate(known.usual_slope);
}

double Costs::pass(int streams) const { return load(streams).passes.estimate(network_.weight); }

double Costs::prefill(int streams) const {
  return load(streams).prefills.estimate(network_.weight * first_slope(streams));
}

bool Costs::needs_plain(int streams, int drafts) const {
  if (since_plain_ >= plain_every) return true;
  if (streams == streams_ && plain_.size() > 0 && since_plain_ < comparable) return false;
  const auto& slopes = load(streams).slopes;
  const auto found = slopes.find(size_class(streams, drafts));
  return found == slopes.end() || found->second.size() < 2;
}

void Costs::record(const RoundTimes& round) {
  if (round.step_seconds <= 0) return;
  load(round.streams);
  Load& known = loads_[round.streams];
  record_step(known, round);
  const double plain = round.step_seconds / step(round.streams, round.drafts);
  if (round.passes > 0) known.passes.add(round.pass_seconds / round.passes / plain);
  if (round.prefill > 0) known.prefills.add(round.prefill_seconds / round.prefill / plain);

  // What looks too dear is not tried, so its timings must lapse, or a slow spell would last for
  // ever.
  if (++known.rounds % forget_every == 0) {
    for (auto& [size, samples] : known.slopes) samples.drop_oldest();
    known.passes.drop_oldest();
    known.prefills.drop_oldest();
  }
  Samples all;
  for (const auto& [size, samples] : known.slopes) all.pool(samples);
  known.usual_slope = all.estimate(first_slope(round.streams));
}

void Costs::record_step(Load& load, const RoundTimes& round) {
  if (round.streams != streams_ || since_plain_ >= 4 * comparable) plain_ = {};
  streams_ = round.streams;
  if (round.drafts == 0) {
    plain_.add(round.step_seconds, 3);
    since_plain_ = 0;
  } else if (++since_plain_ <= comparable && plain_.size() > 0) {
    const double slope = (round.step_seconds / plain_.median() - 1) / round.drafts;
    // No row is free, and none costs much more than another stream would.
    load.slopes[size_class(round.streams, round.drafts)].add(
        std::clamp(slope, 0.02 / round.streams, 1.5 / round.streams));
  }
}

}  // namespace weir::engine
