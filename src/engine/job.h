// What the engine takes and gives: tokens.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/request.h"
#include "weir/token.h"

namespace weir::engine {

/// Narrows what may be drawn, token by token.
class Guide {
 public:
  virtual ~Guide() = default;

  /// Bit t admits token t, and an empty mask admits all. It must stay valid until `accept`.
  virtual std::span<const std::uint64_t> allowed() = 0;

  /// The token that was drawn, unless it ended the reply.
  virtual void accept(Token token) = 0;
};

/// How a job ended, if it did not fail.
struct Outcome {
  FinishReason reason = FinishReason::stop;
  Timings timings;
  std::optional<CacheMiss> cache_miss;
};

/// Receives a job's results, on the engine's thread. An exception fails that job alone.
class Sink {
 public:
  virtual ~Sink() = default;

  /// The logits after one of the prompt's tokens, if the job asks for `raw_logits`; or those
  /// of its `labels`.
  virtual void on_logits(std::span<const float> /*logits*/) {}

  /// One of the prompt's own tokens, scored.
  virtual void on_prompt_token(const ScoredToken& /*token*/) {}

  /// A token of the reply; `ends` marks an end token. Returns true to stop the reply here.
  virtual bool on_token(const ScoredToken& token, bool ends) = 0;

  /// One of these two is the last call.
  virtual void on_finish(const Outcome& outcome) = 0;
  virtual void on_failure(std::exception_ptr failure) noexcept = 0;

  /// Set from any thread, it ends the job before the next step.
  std::atomic<bool> cancelled = false;
};

/// A request that has been checked, with every default filled in.
struct Job {
  std::vector<Token> prompt;
  std::vector<PromptImage> images;
  Sampling sampling;  ///< An unset field has no effect, and an unset temperature is greedy.
  int tokens = 0;     ///< Ids from this one on are never drawn.
  std::vector<Token> end_tokens;
  int min_tokens = 0;
  int max_tokens = 0;  ///< With the prompt, within the context.
  std::optional<int> logprobs;
  /// The prompt's tokens from this index on are scored too. It is at least 1.
  std::optional<int> score_from;
  bool raw_logits = false;  ///< Give the logits that predict those tokens, not their scores.
  /// Rows of the head. If there are any, the job ends with their logits after the prompt.
  std::vector<Token> labels;
  std::unique_ptr<Guide> guide;  ///< May be null.
  std::shared_ptr<Sink> sink;

  // For the cache.
  std::string salt;
  std::vector<int> turns;  ///< As in Prompt.
  int preamble = 0;        ///< The first tokens, which unrelated conversations begin with too.
  /// Opens a tool call. A client may write what follows it differently in its next prompt.
  std::optional<Token> call_token;
};

}  // namespace weir::engine
