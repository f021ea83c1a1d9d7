#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "engine/draw_policy.h"
#include "engine/job.h"
#include "ops/batch.h"

namespace weir::engine {

/// One job in progress: its tokens, how far the model has read them, and how it ends.
class Sequence {
 public:
  explicit Sequence(Job job);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  const Job& job() const { return job_; }
  bool done() const { return done_; }

  /// The prompt, then the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  int length() const { return static_cast<int>(tokens_.size()); }

  /// The first position whose logits are still wanted. Every later one's are too.
  int first_wanted() const { return wanted_; }

  /// What to do with the logits at that position or a later one.
  ops::Draw draw_at(int position);
  bool wants_raw_logits(int position) const { return job_.raw_logits && in_prompt(position); }

  /// Each takes the result for the first wanted position, and may end the job.
  void take(const ops::Drawn& drawn);
  void take(std::span<const float> logits);

  void start_clock();
  void finish(FinishReason reason);
  void fail(std::exception_ptr failure);

  // What the scheduler has given it.
  int computed = 0;  ///< Tokens whose KV and state are in `pages` and `slot`.
  std::vector<std::int32_t> pages;
  int slot = ops::no_slot;

 private:
  using Clock = std::chrono::steady_clock;

  /// Whether the logits at this position predict a token of the prompt.
  bool in_prompt(int position) const { return position + 1 < std::ssize(job_.prompt); }
  int replied() const { return length() - static_cast<int>(job_.prompt.size()); }
  void append(const ScoredToken& choice);
  Timings timings() const;

  Job job_;
  DrawPolicy policy_{job_};
  std::vector<Token> tokens_;
  int wanted_;
  bool done_ = false;
  std::optional<Clock::time_point> started_;
  Clock::time_point first_token_;
  Clock::time_point last_token_;
};

}  // namespace weir::engine
