#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "engine/cache/lease.h"
#include "engine/job.h"
#include "engine/logits_processor.h"

namespace weir::engine {

/// One job in progress: its tokens, how far the model has read them, and how it ends.
class Sequence {
 public:
  /// `keys` stand for the prompt in the cache.
  Sequence(Job job, std::vector<Token> keys);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  const Job& job() const { return job_; }
  bool done() const { return outcome_ || failure_; }
  bool failed() const { return failure_ != nullptr; }

  /// The prompt, then the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> keys() const { return keys_; }  ///< The same, as the cache knows them.
  int length() const { return static_cast<int>(tokens_.size()); }
  int unread() const { return length() - lease.computed; }
  int replied() const { return length() - static_cast<int>(job_.prompt.size()); }
  bool decoding() const { return unread() == 1 && replied() > 0; }
  const LogitsProcessor& policy() const { return policy_; }

  /// The first position whose logits are still wanted. Every later one's are too.
  int first_wanted() const { return wanted_; }

  /// What to do with the logits at that position or a later one.
  ops::SamplingParams draw_at(int position);
  bool wants_raw_logits(int position) const { return job_.raw_logits && in_prompt(position); }

  /// Each takes the result for the first wanted position, and may end the job.
  void take(const ops::Sample& drawn);
  void take(std::span<const float> logits);
  void take_labels(std::span<const float> logits);

  /// Begins a round, in which these are to follow the newest token. There may be none.
  void open_round(std::span<const Token> drafts);
  std::span<const Token> drafts() const { return drafts_; }  ///< Of the last round that it began.
  std::span<const Token> chosen() const { return tokens().subspan(round_start_); }  ///< Since then.

  /// For a drafter's shadow of another sequence: takes on the tokens that the other has gained.
  void follow(std::span<const Token> tokens);

  /// Returns false if it has run before.
  bool start(const Reuse& reuse);

  /// The first of these to be called decides how the job ends.
  void finish(FinishReason reason);
  void fail(std::exception_ptr failure);

  /// Tells the sink that. If the sink throws, the job has failed.
  void report() noexcept;

  Lease lease;

 private:
  using Clock = std::chrono::steady_clock;

  /// Whether the logits at this position predict a token of the prompt.
  bool in_prompt(int position) const { return position + 1 < std::ssize(job_.prompt); }
  [[noreturn]] void fail_not_finite() const;
  void append(const ScoredToken& choice);
  Timings timings() const;

  Job job_;
  LogitsProcessor policy_{job_};
  std::vector<Token> tokens_;
  std::vector<Token> keys_;
  int wanted_;
  std::vector<Token> drafts_;
  int round_start_ = length();
  int drafted_ = 0;
  int accepted_ = 0;  ///< In the rounds before the last.
  std::optional<Reuse> reuse_;
  std::optional<Outcome> outcome_;
  std::exception_ptr failure_;
  Clock::time_point first_token_;
  Clock::time_point last_token_;
};

}  // namespace weir::engine
