// Draft heads: they read the target's activations, and keep their state in its pages and slots.
#pragma once

#include "engine/speculation/sliced_drafter.h"
#include "model/dflash.h"
#include "model/mtp.h"

namespace weir::engine {

class MtpDrafter final : public SlicedDrafter {
 public:
  MtpDrafter(const checkpoint::DraftHead& drafter, model::Decoder& target,
             model::Precision precision, model::HeadSlice slice, double weight,
             const Observer& observer)
      : SlicedDrafter(std::move(slice), target.device(), {weight}),
        mtp_(drafter, target, precision, observer) {}

  void propose(std::span<Proposal> proposals) override;

  const model::Weights* head_weights() const override { return &mtp_.weights(); }
  std::span<const model::Tap> taps() const override { return mtp_.taps(); }
  void absorb(const model::Step& step, std::span<const ops::Segment> kept) override {
    mtp_.absorb(step, kept);
  }

 private:
  model::Mtp mtp_;
  model::Step step_;
};

class DflashDrafter final : public SlicedDrafter {
 public:
  DflashDrafter(const checkpoint::DraftHead& drafter, model::Decoder& target,
                model::Precision precision, model::HeadSlice slice, double weight,
                const Observer& observer)
      : SlicedDrafter(std::move(slice), target.device(), {.weight = weight, .one_pass = true}),
        device_(target.device()),
        dflash_(drafter, target, precision, observer) {}

  Offer offer(const Sequence& sequence, int max) override {
    return SlicedDrafter::offer(sequence, std::min(max, reach(0)));
  }
  int reach(int) const override { return dflash_.config().block - 1; }
  void propose(std::span<Proposal> proposals) override;

  const model::Weights* head_weights() const override { return &dflash_.weights(); }
  std::span<const model::Tap> taps() const override { return dflash_.taps(); }
  void absorb(const model::Step& step, std::span<const ops::Segment>) override {
    dflash_.absorb(step);
  }

 private:
  void draft_blocks(std::span<Proposal> proposals);
  std::vector<ops::Sample> best_of_each(ops::Rows logits);
  Shortlist shortlist(const Proposal& proposal, const ScoredToken& best,
                      std::span<const float> key) const;

  ops::Device& device_;
  model::Dflash dflash_;
  model::Step step_;
};

}  // namespace weir::engine
