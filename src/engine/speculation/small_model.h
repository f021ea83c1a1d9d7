#pragma once

#include <memory>
#include <unordered_map>

#include "engine/cache/state_cache.h"
#include "engine/speculation/sliced_drafter.h"

namespace weir::engine {

/// A whole model with the target's vocabulary. Keeping up with the target would cost a good part of
/// every step, so it prefills a sequence only when it is asked to draft for it. It has a cache of
/// its own, in which a shadow of each sequence leaves its work for the conversation's next turn.
class SmallModelDrafter final : public SlicedDrafter {
 public:
  SmallModelDrafter(std::unique_ptr<model::Decoder> decoder, const Settings& settings,
                    model::HeadSlice slice, double weight);

  Offer offer(const Sequence& sequence, int max) override;
  int reach(int) const override { return 0; }
  int catch_up(std::span<Proposal> proposals) override;
  void propose(std::span<Proposal> proposals) override;
  void release(const Sequence& sequence) override;
  StateCache* cache() override { return &cache_; }

 private:
  struct Shadow {
    std::unique_ptr<Sequence> sequence;
    int cached = 0;  ///< What the cache had of it, until it holds a lease.
    bool leased = false;
  };

  bool make_room(Shadow& shadow, int drafts);
  void restore(Shadow& shadow);
  void add_segment(Sequence& shadow, int count, int outputs);

  const std::unique_ptr<model::Decoder> decoder_;
  const int chunk_;
  StateCache cache_;
  std::unordered_map<const Sequence*, Shadow> shadows_;
  model::Step step_;
};

}  // namespace weir::engine
