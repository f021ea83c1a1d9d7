// What the engine takes and gives: tokens.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/preparation.h"
#include "weir/request.h"
#include "weir/token.h"

namespace weir::engine {

/// Guided decoding: a grammar's mask of the tokens that may be sampled next.
class Guide {
 public:
  virtual ~Guide() = default;

  /// Whether `allowed` will now be quick. It may work a little to make it so.
  virtual bool is_ready() { return true; }

  /// Makes it ready, however long that takes. Another thread calls this, and meanwhile only
  /// `reasoning_closed` may be called.
  virtual void prepare() {}

  /// Bit t admits token t, and an empty mask admits all. It must stay valid until `accept`.
  virtual std::span<const std::uint64_t> allowed() = 0;

  /// May turn down an end token that was sampled. The same logits are then sampled under a new
  /// mask.
  virtual bool overrules_end(Token /*token*/) { return false; }

  /// The token that was sampled, unless it ended the reply.
  virtual void accept(Token token) = 0;

  virtual std::optional<ReasoningClosed> reasoning_closed() const { return std::nullopt; }
};

/// How a job ended, if it did not fail.
struct Outcome {
  FinishReason reason = FinishReason::stop;
  Timings timings;
  std::optional<CacheMiss> cache_miss;
  std::optional<ReasoningClosed> reasoning_closed;
};

/// Receives a job's results, on the engine's thread. An exception fails that job alone.
class Sink {
 public:
  virtual ~Sink() = default;

  /// For any goal but Generate.
  virtual void on_logits(std::span<const float> /*logits*/) {}

  /// One of the prompt's own tokens, scored.
  virtual void on_prompt_token(const ScoredToken& /*token*/) {}

  /// A token of the reply; `ends` marks an end token. Returns true to stop the reply here.
  virtual bool on_token(const ScoredToken& /*token*/, bool /*ends*/) { return false; }

  /// Whether a stop string may yet cut the newest token from the reply's text.
  virtual bool holds_back() const { return false; }

  /// One of these two is the last call.
  virtual void on_finish(const Outcome& outcome) = 0;
  virtual void on_failure(std::exception_ptr failure) noexcept = 0;

  /// Set from any thread, it ends the job before the next step.
  std::atomic<bool> cancelled = false;
};

/// Sample a reply.
struct Generate {
  Sampling sampling;   ///< An unset field has no effect, and an unset temperature is greedy.
  int vocabulary = 0;  ///< Ids from this one on are never sampled.
  std::vector<Token> end_tokens;
  int min_tokens = 0;
  int max_tokens = 0;  ///< With the prompt, within the context.
  std::optional<int> logprobs;
  /// The prompt's tokens from this index on are scored too. It is at least 1.
  std::optional<int> score_from;
  std::shared_ptr<Guide> guide;  ///< May be null.
  /// Opens a tool call. A client may write what follows it differently in its next prompt.
  std::optional<Token> call_token;
};

/// Give all the logits that predict each of the prompt's tokens from `first` on, which is at
/// least 1.
struct Logits {
  int first = 1;
};

/// Give the logits of these rows of the head, after the prompt.
struct Labels {
  std::vector<Token> rows;
};

/// Give the hidden state, as the head would read it, at each of the prompt's positions from
/// `first`.
struct Hidden {
  int first = 0;
};

/// A number that no other group has, nor any Request.
inline std::uint64_t new_group() {
  static std::atomic<std::uint64_t> next = std::uint64_t{1} << 32;
  return next++;
}

/// A request that has been checked, with every default filled in.
struct Job {
  std::vector<Token> prompt;
  std::vector<PromptImage> images;
  std::variant<Generate, Logits, Labels, Hidden> goal;
  std::shared_ptr<Sink> sink;

  // For the prefix cache.
  std::string salt;
  std::vector<int> turns;  ///< As in Prompt.
  int preamble = 0;        ///< The first tokens, which unrelated conversations begin with too.
  /// Whether a later prompt may extend this one. If not, `turns` are only where others may diverge.
  bool is_conversation = true;
  int reusable = std::numeric_limits<int>::max();  ///< No other prompt wants more of its tokens.

  std::uint64_t group = new_group();  ///< The jobs of one group take turns with others as one.
  /// While it waits, `prompt` lacks the first `stem_length` tokens, which are those of `stem`.
  std::shared_ptr<const std::vector<Token>> stem;
  std::ptrdiff_t stem_length = 0;
  Loan memory;  ///< For what it holds.

  void complete_prompt() {
    if (stem) prompt.insert(prompt.begin(), stem->begin(), stem->begin() + stem_length);
    stem.reset();
  }
};

}  // namespace weir::engine
