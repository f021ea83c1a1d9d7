#pragma once

#include <array>
#include <unordered_map>

#include "engine/speculation/drafter.h"
#include "engine/speculation/tally.h"
#include "model/head_slice.h"

namespace weir::engine {

/// What every network's drafts have in common: they are sampled from a slice of a head, with the
/// request's own settings and noise, and are judged by their record.
class SlicedDrafter : public NetworkDrafter {
 public:
  Offer offer(const Sequence& sequence, int max) override;
  void learn(const Sequence& sequence) override;
  void release(const Sequence& sequence) override { records_.erase(&sequence); }
  NetworkTraits traits() const final { return traits_; }

 protected:
  SlicedDrafter(model::HeadSlice slice, ops::Device& device, NetworkTraits traits)
      : slice_(std::move(slice)), device_(device), traits_(traits) {}

  /// Those of the proposals that want a draft after their first `depth`.
  static std::span<Proposal> wanting(std::span<Proposal> proposals, int depth);

  /// Of those, up to the last whose next draft would be likely enough to pay for its pass.
  std::span<Proposal> worth_a_pass(std::span<Proposal> proposals, int depth) const;

  /// The slice's logits, or the whole head's if it has been missing these sequences' tokens.
  ops::Rows logits(const ops::Input& input, std::span<const Proposal> proposals);

  /// Columns of the logits, with what to add to each. No other may be sampled.
  using Shortlist = std::vector<std::pair<int, float>>;

  /// Gives each proposal its next draft, from the rows of the logits that begin at `first_row`.
  void sample(ops::Rows logits, int first_row, std::span<Proposal> proposals,
              std::span<const Shortlist> shortlists = {});

  const model::HeadSlice& slice() const { return slice_; }

 private:
  struct Record {
    Tally first;  ///< Of a round's first drafts.
    Tally later;  ///< Of the others, where all before them were right.
    int seen = 0;
    int judged_at = 0;        ///< The sequence's length when it last had drafts.
    float missed = 0;         ///< The share of its recent tokens that the slice lacked.
    std::vector<int> grades;  ///< Of this round's drafts.
    float chance = 1;         ///< That they are all right.
    float later_chance = 0;   ///< Of a draft to come.
  };

  /// Works out the chance of a proposal's newest draft, from the probability that the network gave
  /// it.
  void grade(Proposal& proposal, float logprob);

  model::HeadSlice slice_;
  ops::Device& device_;
  const NetworkTraits traits_;
  std::unordered_map<const Sequence*, Record> records_;
  Tally first_;  ///< Of all sequences.
  Tally later_;
  Tally all_;
  std::array<Tally, 8> by_grade_;
};

}  // namespace weir::engine
