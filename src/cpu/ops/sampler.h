#pragma once

#include <span>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "ops/sample.h"

namespace weir::cpu {

/// Draws tokens, in time linear in the vocabulary: it never sorts it. Each thread has its own.
class Sampler {
 public:
  explicit Sampler(const Kernels& kernels) : kernels_(kernels) {}

  ops::Sample draw(std::span<const float> logits, const ops::SamplingParams& draw);

 private:
  struct Candidate {
    float score;
    Token token;
    float weight = 0;  ///< Relative to the best candidate's.
  };

  std::optional<Token> choose(std::span<const float> logits, const ops::SamplingParams& draw);
  void adjust(std::span<const float> logits, const ops::SamplingParams& draw);
  void keep_best(std::span<const float> scores, int count);
  void weigh_best(float best, float factor);
  std::uint64_t weigh_all(float best, float factor, const ops::SamplingParams& draw);
  void keep_nucleus(std::uint64_t mass);
  Token race(const ops::SamplingParams& draw) const;
  void score(std::span<const float> logits, float largest, int alternatives, ScoredToken& choice);

  const Kernels& kernels_;
  std::vector<float> scores_;
  std::vector<float> weights_;
  std::vector<Candidate> candidates_;
};

}  // namespace weir::cpu
