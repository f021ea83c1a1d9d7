#include "engine/prefill_budget.h"

#include <algorithm>
#include <vector>

namespace weir::engine {
namespace {

constexpr double stall_steps = 5;  // Noise can double a step, and a gap should stay under ten.
constexpr double newcomer_seconds = 0.1;  // With no stream, only a new request can be kept waiting.
constexpr int first_budget = 16;
constexpr int steps_between_timings = 32;  // Streams grow deeper, and a timing may have had noise.
// Attention doubles the cost of a token no sooner than at this depth, in any model that we run.
constexpr double doubling_depth = 1024;

}  // namespace

void PrefillBudget::divide(std::span<Claim> claims, int decoding) {
  std::vector<Claim*> order;
  int depth = 0;
  for (Claim& claim : claims) {
    if (claim.remaining == 1) {  // A prompt's last token costs what decoding one does.
      claim.count = 1;
      ++decoding;
    } else {
      order.push_back(&claim);
      depth = std::max(depth, claim.position);
    }
  }
  if (usual_ && (decoding < usual_->decoding || 4 * decoding > 5 * usual_->decoding))
    usual_.reset();
  step_ = {.decoding = decoding, .depth = depth};
  if (order.empty()) return;

  const int whole = budget(decoding, depth);
  const auto give = [&](Claim& claim, int max) {
    const int more = std::min({max, claim.max - claim.count, whole - step_.prefilled});
    claim.count += more;
    step_.prefilled += more;
  };
  give(*order.front(), whole / 4);
  std::ranges::stable_sort(order, {}, &Claim::remaining);
  bool is_batch = true;  // So far.
  for (Claim* claim : order) {
    // To fill the step from a long prompt would only delay the short ones before it.
    const bool is_long = claim->remaining - claim->count > whole - step_.prefilled;
    if (claim != order.front() && is_long && !is_batch) break;
    is_batch &= claim->fills;
    give(*claim, whole);
  }
}

void PrefillBudget::pack(std::span<Claim> claims) {
  step_ = {};
  for (Claim& claim : claims) {
    if (step_.prefilled + claim.remaining > chunk_) continue;
    claim.count = claim.remaining;
    step_.prefilled += claim.count;
  }
}

/// Charging the whole of a step to its prompt tokens errs on the short side, and the sizes then
/// rise to the target within a few steps.
int PrefillBudget::budget(int decoding, int depth) const {
  if (decoding == 0) return chunk_;
  if (!usual_ || since_usual_ >= steps_between_timings) return 0;
  if (!prefilling_) return std::min(chunk_, first_budget);
  const double deeper = (doubling_depth + depth) / (doubling_depth + prefilling_->depth);
  const double per_token = prefilling_->seconds / prefilling_->prefilled * std::max(deeper, 1.0);
  const double allowed = stall_steps * usual_->seconds;
  return allowed >= per_token * chunk_ ? chunk_
                                       : std::max(1, static_cast<int>(allowed / per_token));
}

std::chrono::duration<double> PrefillBudget::patience(int decoding) const {
  return std::chrono::duration<double>(decoding == 0 ? newcomer_seconds
                                       : usual_      ? (stall_steps - 1) * usual_->seconds
                                                     : 0);
}

void PrefillBudget::record(double seconds) {
  if (step_.prefilled > 0) {
    prefilling_ = {step_, seconds};
    since_usual_ += step_.decoding > 0;
  } else {
    // Noise only ever adds time, so a faster step is believed at once.
    if (usual_) seconds = std::min(seconds, (7 * usual_->seconds + seconds) / 8);
    usual_ = {step_, seconds};
    since_usual_ = 0;
  }
}

}  // namespace weir::engine
