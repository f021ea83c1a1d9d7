#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/state_cache.h"
#include "engine/image_store.h"
#include "engine/settings.h"
#include "engine/speculation/controller.h"
#include "engine/speculation/lookup.h"

namespace weir::engine {

/// The scheduler's side of speculation: it gives sequences their drafts before a step, and tells
/// the drafters and the controller what came of them.
class Speculator {
 public:
  /// `network` may be null.
  Speculator(const Settings& settings, std::unique_ptr<NetworkDrafter> network);

  const model::Weights* head_weights() const {
    return network_ ? network_->head_weights() : nullptr;
  }
  std::span<const model::Tap> taps() const;

  /// Opens a round for each of these, which are decoding. `alone` says that the step
  /// will have no other sequences.
  void draft(std::span<Sequence* const> sequences, bool alone, StateCache& cache,
             const ImageStore& images);

  /// With a simulated acceptance, changes what the target sampled to fit it.
  void simulate(const Sequence& sequence, ops::Sample& sample);

  /// After every step, with its segments as they were committed.
  void absorb(const model::Step& step, std::span<const ops::Segment> kept);

  /// After that, with the sequences whose drafts it verified, and the time that it took.
  void conclude(std::span<Sequence* const> verified, double seconds);

  std::uint64_t drafted() const { return drafted_; }
  std::uint64_t accepted() const { return accepted_; }

  /// The sequence has ended, or is preempted.
  void release(const Sequence& sequence);

  /// As StateCache's, for a drafter's own cache.
  void tend();
  bool saving() const;

 private:
  std::vector<Stream> offers(std::span<Sequence* const> sequences);
  void run_network();
  double seconds_since(std::chrono::steady_clock::time_point then) const;

  const Settings& settings_;
  std::optional<Lookup> lookup_;
  const std::unique_ptr<NetworkDrafter> network_;
  Controller controller_;
  std::uint64_t drafted_ = 0;
  std::uint64_t accepted_ = 0;

  // Of the round in progress.
  std::vector<Proposal> by_network_;
  std::optional<RoundTimes> times_;  ///< Unless the step is not one to learn costs from.
  std::uint64_t coins_ = 0;
};

}  // namespace weir::engine
