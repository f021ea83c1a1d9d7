#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weir/conversation.h"
#include "weir/token.h"

namespace weir {

/// An image as the model reads it: a token for each square of 32 pixels, row by row.
struct PromptImage {
  int position = 0;  ///< Of the first of those tokens.
  Image image;       ///< Scaled, so that both sides are multiples of 32.
};

/// What the model reads. Model::prompt makes one from a conversation or from plain text.
struct Prompt {
  std::vector<Token> tokens;
  /// What the reply begins with, which decides how its reasoning is told from its answer.
  enum class Opening {
    text,             ///< Plain continuation: think tags mean nothing.
    answer,           ///< The answer; the template has switched reasoning off.
    maybe_reasoning,  ///< The answer, unless the model opens a think block itself.
    reasoning,        ///< The prompt ends inside an open think block.
  } opening = Opening::text;
  /// The conversation's tools. With none, nothing is read as a call.
  std::vector<std::string> tools;
  /// The index of the first token of each turn, in order; the last is the turn to be written.
  /// Later prompts are expected to part from this one there. They change no reply.
  std::vector<int> turns;
  std::vector<PromptImage> images;  ///< In order, each after a token of text.
  /// How the model opens a call.
  enum class Calls {
    tagged,  ///< With <tool_call>, which it may forget.
    strict,  ///< Only in the answer, with the token for that at the start of a line.
    bare,    ///< With no tag.
  } calls = Calls::tagged;
  /// Only a gap in a file has these, which end its filling. Its `turns` are places before the
  /// cursor.
  std::vector<Token> end_tokens;
};

/// How a token is sampled. An unset field takes the checkpoint's value, else the model family's.
/// The steps apply in this order: bias, penalties, temperature, top-k, top-p, min-p.
struct Sampling {
  std::optional<float> temperature;         ///< 0 is greedy.
  std::optional<int> top_k;                 ///< 0 keeps every token.
  std::optional<float> top_p;               ///< In (0, 1].
  std::optional<float> min_p;               ///< In [0, 1].
  std::optional<float> presence_penalty;    ///< Subtracted once from each token of the reply.
  std::optional<float> frequency_penalty;   ///< Subtracted for each use of a token in the reply.
  std::optional<float> repetition_penalty;  ///< Scales the tokens of the prompt and the reply.
  std::map<Token, float> logit_bias;
  std::optional<std::uint64_t> seed;  ///< Unset takes a fresh one.
};

/// What the answer must be. It is enforced token by token, from where the reasoning ends.
struct ResponseFormat {
  enum class Kind {
    text,
    json_object,  ///< Any JSON object.
    json_schema,  ///< JSON that `schema` accepts.
    pattern,      ///< Text that the regular expression in `schema` matches as a whole.
  } kind = Kind::text;
  std::string schema;  ///< A JSON Schema, as text.
  /// A keyword that cannot be enforced is refused. Otherwise PreparedRequest::unenforced has it.
  bool strict = true;
};

/// Which of the conversation's tools the reply calls. It is enforced token by token.
struct ToolChoice {
  enum class Kind {
    automatic,  ///< The model decides.
    none,       ///< No call.
    required,   ///< At least one call, and no other answer.
    named,      ///< One call, of the tool `name`, and no other answer.
  } kind = Kind::automatic;
  std::string name;
  bool only_offered =
      false;  ///< Even a model that decides cannot call a tool that it was not given.
};

struct Request {
  Prompt prompt;
  Sampling sampling;
  std::optional<int> max_tokens;  ///< Unset runs until the model stops or the context is full.
  int min_tokens = 0;             ///< Neither an end token nor a stop string ends the reply sooner.
  bool ignore_eos = false;        ///< End tokens are sampled like any other, and end nothing.
  /// Special tokens give no text, but for the markers around boxes and the objects in them.
  bool skip_special_tokens = true;
  std::vector<std::string> stop;   ///< The answer ends before the first of these.
  std::vector<Token> stop_tokens;  ///< Each ends the reply as an end token does.
  std::optional<int> logprobs;     ///< Score each token of the reply, with this many alternatives.
  bool score_prompt = false;       ///< Score the prompt's tokens too. `max_tokens` may then be 0.

  ResponseFormat response_format;
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;  ///< False ends the reply after its first call.
  /// The tools, by name, whose arguments always satisfy their schema. A keyword of theirs that
  /// cannot be enforced is refused; in any other tool it is passed over.
  std::vector<std::string> strict_tools;
  /// The most tokens of reasoning, after which it is closed and the answer begins. It is lowered
  /// if it would leave the answer too little of `max_tokens`.
  std::optional<int> thinking_budget;

  /// Requests share cached work only if their salts are equal.
  std::string cache_salt;
  /// Requests with the same number take turns with the others as if they were one. With 0, only
  /// the choices of one PreparedRequest do.
  std::uint32_t group = 0;
  /// If set, later prompts will share at most these first tokens, and the cache keeps no more.
  std::optional<int> reusable_tokens;
};

/// Throws unless every setting is in range. It needs no model, so it can run before one is opened.
void validate(const Request& request);

enum class FinishReason {
  stop,        ///< An end token or a stop string.
  length,      ///< `max_tokens`, or a full context.
  cancelled,   ///< Generation::cancel.
  tool_calls,  ///< An end token, after one or more complete calls.
};

/// Why Weir closed the reasoning, where the model had not.
enum class ReasoningClosed {
  budget,  ///< Request::thinking_budget was spent.
  loop,    ///< It repeated itself.
  ended,   ///< The model would have ended its turn with no answer.
};

/// The names are llama.cpp's, but for the last.
struct Timings {
  int cache_n = 0;   ///< Prompt tokens that were reused.
  int prompt_n = 0;  ///< Prompt tokens that were computed.
  double prompt_ms = 0;
  double prompt_per_second = 0;
  int predicted_n = 0;
  double predicted_ms = 0;  ///< From the first token of the reply to the last.
  /// The first token comes with the prompt, so this is (predicted_n - 1) / predicted_ms.
  double predicted_per_second = 0;
  int draft_n = 0;
  int draft_n_accepted = 0;
  /// Tokens that were computed although this request or an earlier one had computed them before.
  int reread_n = 0;
};

/// Why a prompt did not simply carry on from earlier work.
struct CacheMiss {
  enum class Cause {
    unseen,     ///< No earlier prompt began as this one does.
    changed,    ///< It parts from the nearest earlier one.
    evicted,    ///< More of it had been cached, and was dropped to make room.
    preempted,  ///< It gave way to other requests, and the cache could not keep its work.
  } cause = Cause::unseen;
  /// The tokens that it has in common with the nearest earlier one, or had when it was preempted.
  int parted_at = 0;
  std::optional<int> turn;  ///< The one of Prompt::turns in which it parts, from 0.
};

/// For a log: "the prompt changed at token 4012, in turn 3".
std::string to_string(const CacheMiss& miss);

/// A piece of a tool call. All of one call's pieces come before any of the next one's.
struct ToolCallDelta {
  int index = 0;          ///< Which call of the reply this is, from 0.
  std::string name;       ///< Whole, in the call's first piece only.
  std::string arguments;  ///< The next bytes of a JSON object, in whole UTF-8.
  bool complete = false;  ///< The call's last piece. A call that is cut off never has one.
};

/// What one step adds to a reply. Both texts are whole UTF-8, and either may be empty.
struct Delta {
  std::string reasoning;
  std::string text;
  std::vector<Token> tokens;
  std::vector<ScoredToken> logprobs;  ///< One for each token, if the request asked.
  std::vector<ToolCallDelta> tool_calls;
  std::vector<ScoredToken> prompt_logprobs;  ///< All of them, in the first delta.
};

struct Reply {
  std::string reasoning;
  std::string text;
  std::vector<Token> tokens;          ///< Every token sampled, an end token included.
  std::vector<ScoredToken> logprobs;  ///< One for each token, if the request asked.
  FinishReason finish_reason = FinishReason::stop;
  std::optional<std::string> stop_string;  ///< The one that ended the reply, if any did.
  Timings timings;
  std::vector<ToolCall> tool_calls;  ///< The complete ones.
  /// If the request asked, one for each token of the prompt but the first.
  std::vector<ScoredToken> prompt_logprobs;
  /// Unset if the prompt extends or repeats cached work. With reuse off, it tells only of
  /// preemption.
  std::optional<CacheMiss> cache_miss;
  int reasoning_end = 0;  ///< How many of `tokens` had been sampled when `reasoning` last grew.
  int text_end = 0;       ///< The same for `text`.
  bool cut_call = false;  ///< A tool call began and was never complete.
  std::optional<ReasoningClosed> reasoning_closed;
};

}  // namespace weir
