#pragma once

#include <unordered_map>
#include <vector>

#include "engine/job.h"
#include "ops/sample.h"

namespace weir::engine {

/// Turns a job's settings and its reply so far into sampling parameters. The noise is keyed by
/// the seed and the position in the reply, so a sample does not depend on how its logits were
/// reached.
class LogitsProcessor {
 public:
  LogitsProcessor(const Generate& goal, std::span<const Token> prompt);

  /// They refer to this object, until `accept`.
  ops::SamplingParams next();

  void accept(Token token);

  /// For a drafter: as near as can be to those that would follow these drafts, with the same
  /// noise. They have no mask, and their adjustments are left in `adjustments`.
  ops::SamplingParams ahead(std::span<const Token> drafts,
                            std::vector<ops::Adjustment>& adjustments) const;

 private:
  ops::SamplingParams unadjusted(int place) const;
  void penalise(ops::Adjustment& change, int uses) const;
  ops::Adjustment& adjustment(Token token);
  bool must_go_on(std::span<const std::uint64_t> allowed) const;

  const Generate& goal_;
  int sampled_ = 0;
  std::vector<ops::Adjustment> adjustments_;
  std::unordered_map<Token, int> index_;  ///< Into `adjustments_`.
  std::unordered_map<Token, int> uses_;   ///< In the reply.
};

}  // namespace weir::engine
