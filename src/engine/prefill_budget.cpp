#include "engine/prefill_budget.h"

#include <algorithm>

namespace weir::engine {
namespace {

constexpr double stall_steps = 7;  // The promise is ten; the rest is for noise.
constexpr int first_budget = 16;
// Attention doubles the cost of a token no sooner than at this depth, in any model that we run.
constexpr double doubling_depth = 1024;

}  // namespace

void PrefillBudget::divide(std::span<Reader> readers, int decoding) {
  if (usual_ && decoding < usual_->decoding) usual_.reset();
  step_ = {.decoding = decoding};
  order_.clear();
  for (Reader& reader : readers) {
    order_.push_back(&reader);
    step_.depth = std::max(step_.depth, reader.position);
  }
  if (readers.empty()) return;
  std::ranges::stable_sort(order_, {}, &Reader::remaining);

  const int whole = budget(decoding, step_.depth);
  const auto give = [&](Reader& reader, int max) {
    const int more = std::min({max, reader.max - reader.count, whole - step_.read});
    reader.count += more;
    step_.read += more;
  };
  give(readers.front(), whole / 4);
  for (Reader* reader : order_) {
    // To fill the step from a long prompt would only delay the short ones before it.
    if (reader != order_.front() && reader->remaining - reader->count > whole - step_.read) break;
    give(*reader, whole);
  }
}

void PrefillBudget::pack(std::span<Reader> readers) {
  step_ = {};
  for (Reader& reader : readers) {
    if (step_.read + reader.remaining <= chunk_) step_.read += reader.count = reader.remaining;
  }
}

/// Charging the whole of a step to its prompt tokens errs on the short side, and the sizes then
/// rise to the target within a few steps.
int PrefillBudget::budget(int decoding, int depth) const {
  if (decoding == 0) return chunk_;
  if (!usual_) return 0;
  if (!reading_) return std::min(chunk_, first_budget);
  const double deeper = (doubling_depth + depth) / (doubling_depth + reading_->depth);
  const double per_token = reading_->seconds / reading_->read * std::max(deeper, 1.0);
  const double allowed = stall_steps * usual_->seconds;
  return allowed >= per_token * chunk_ ? chunk_
                                       : std::max(1, static_cast<int>(allowed / per_token));
}

void PrefillBudget::record(double seconds) {
  if (step_.read > 0) {
    reading_ = {step_, seconds};
  } else {
    // Noise only ever adds time, so a faster step is believed at once.
    if (usual_) seconds = std::min(seconds, (7 * usual_->seconds + seconds) / 8);
    usual_ = {step_, seconds};
  }
}

}  // namespace weir::engine
