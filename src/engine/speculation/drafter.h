#pragma once

#include <span>
#include <vector>

#include "engine/sequence.h"
#include "engine/speculation/controller.h"
#include "model/stack.h"

namespace weir::engine {

class StateCache;

/// Drafts for one sequence, whose newest token the target has yet to compute.
struct Proposal {
  Sequence* sequence = nullptr;
  int count = 0;  ///< Wanted. The drafter may give fewer.
  std::vector<model::ImageSpan> images;
  std::vector<Token> drafts;
  std::vector<Bar>
      bars;  ///< For each of `count`, or empty if all are wanted whatever their chance.
  int doubtful =
      0;  ///< The last drafts, which fell short of their bars and are not to be verified.
};

/// Guesses how sequences go on. Nothing that it does can change a reply.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// What it expects of up to `max` drafts. Called for each decoding sequence before each step.
  virtual Offer offer(const Sequence& sequence, int max) = 0;

  /// Fills in the drafts. Those that want the most come first.
  virtual void propose(std::span<Proposal> proposals) = 0;

  /// Its drafts of the sequence's last round have been verified.
  virtual void learn(const Sequence& /*sequence*/) {}

  /// The sequence has ended, or is preempted.
  virtual void release(const Sequence& sequence) = 0;
};

/// A drafter that runs a network, and so has a price and a state.
class NetworkDrafter : public Drafter {
 public:
  virtual NetworkTraits traits() const = 0;

  /// The positions past the newest token at which it writes to the target's pages.
  virtual int reach(int drafts) const { return drafts; }

  /// Prefills some of the backlog that its offers named, before `propose`. Returns how many tokens.
  virtual int catch_up(std::span<Proposal> /*proposals*/) { return 0; }

  // For a draft head, whose state is in the target's pages and slots. It takes in every step,
  // drafted or not, so that whatever the cache keeps is complete. `kept` are the segments as
  // committed.
  virtual const model::Weights* head_weights() const { return nullptr; }
  virtual std::span<const model::Tap> taps() const { return {}; }
  virtual void absorb(const model::Step& /*step*/, std::span<const ops::Segment> /*kept*/) {}

  /// Null unless it has a cache of its own.
  virtual StateCache* cache() { return nullptr; }
};

}  // namespace weir::engine
