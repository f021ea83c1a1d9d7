#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <vector>

#include "engine/cache/lease.h"
#include "engine/job.h"
#include "engine/logits_processor.h"

namespace weir::engine {

enum class Phase {
  waiting,    ///< It holds no memory: it is new, or has been preempted.
  restoring,  ///< It waits for what the cache folder has of its prompt.
  encoding,   ///< It waits for the embeddings of the images in its next chunk.
  masking,    ///< It waits for its guide's next mask.
  prefill,    ///< It computes its prompt, or after a preemption whatever the cache had lost.
  decode,     ///< Only the token that it sampled last is left to compute.
  finished,
};

/// Tells a sink how its job ended. If the sink throws, the job has failed, with the result.
std::exception_ptr report(Sink& sink, const Outcome& outcome) noexcept;

/// One job in progress: its tokens, how far the model has computed them, and how it ends.
class Sequence {
 public:
  /// `keys` stand for the prompt in the cache.
  Sequence(Job job, std::vector<Token> keys);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  const Job& job() const { return job_; }
  const Generate* generation() const { return std::get_if<Generate>(&job_.goal); }  ///< Or null.
  const Lease& lease() const { return lease_; }
  Phase phase() const;
  bool done() const { return outcome_ || failure_; }
  bool failed() const { return failure_ != nullptr; }

  /// The prompt, then the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> keys() const { return keys_; }  ///< The same, as the cache knows them.
  int length() const { return static_cast<int>(tokens_.size()); }
  int uncomputed() const { return length() - lease_.computed; }
  int replied() const { return length() - static_cast<int>(job_.prompt.size()); }
  const LogitsProcessor& processor() const { return *processor_; }  ///< If it generates.

  /// The first position whose logits are still wanted. Every later one's are too.
  int first_wanted() const { return wanted_; }

  /// Whether that can be sampled without waiting for a mask.
  bool can_sample() {
    return !generation() || !generation()->guide || generation()->guide->is_ready();
  }

  /// The first of the tokens that a stop string may yet cut from the reply, or has cut.
  std::optional<int> held_from() const { return held_from_; }
  bool is_cut() const { return is_cut_; }

  /// How to sample at that position or a later one. In the prompt, that only scores its token.
  ops::SamplingParams sampling_at(int position);

  /// Whether the first wanted position must be sampled again, as its guide will not end there.
  bool overrules(const ops::Sample& sample);

  /// Each takes the result for the first wanted position, and may end the job.
  void take(const ops::Sample& sample);
  void take(std::span<const float> logits);

  /// Begins a round, in which these are to follow the newest token. There may be none.
  void open_round(std::span<const Token> drafts);
  std::span<const Token> drafts() const { return drafts_; }  ///< Of the last round that it began.
  std::span<const Token> chosen() const { return tokens().subspan(round_start_); }  ///< Since then.

  /// For a drafter's shadow of another sequence: takes on the tokens that the other has gained.
  void follow(std::span<const Token> tokens);

  void await_images(bool awaits) { awaits_images_ = awaits; }

  void await_mask(std::future<void> mask) { mask_ = std::move(mask); }
  /// Stops waiting if the mask comes in this time. Throws if it could not be made.
  void collect_mask(std::chrono::milliseconds patience);

  /// Returns false if it has run before.
  bool start(const Reuse& reuse);

  /// The first of these to be called decides how the job ends.
  void finish(FinishReason reason);
  void fail(std::exception_ptr failure);

  /// Unless it is done, runs code that calls its sink or its guide. A failure ends it alone.
  void guard(const auto& action) {
    try {
      if (!done()) action();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  void report() noexcept;

  /// The scheduler's notes.
  struct Seniority {
    std::uint64_t ticket = 0;                    ///< In the order of joining the line.
    std::uint64_t admission = 0;                 ///< In the order of starting to run.
    std::optional<std::uint64_t> blocked_since;  ///< The last admission before it lacked memory.
  } seniority;

 private:
  friend class StateCache;  // It alone changes the lease.
  using Clock = std::chrono::steady_clock;

  /// Whether the logits at this position predict a token of the prompt.
  bool in_prompt(int position) const { return position + 1 < std::ssize(job_.prompt); }
  bool is_end(Token token) const;
  [[noreturn]] void fail_not_finite() const;
  void append(const ScoredToken& choice);
  Timings timings() const;

  Job job_;
  Lease lease_;
  std::optional<LogitsProcessor> processor_;
  std::vector<Token> tokens_;
  std::vector<Token> keys_;
  int wanted_;
  bool awaits_images_ = false;
  std::future<void> mask_;
  std::optional<int> held_from_;
  bool is_cut_ = false;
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
