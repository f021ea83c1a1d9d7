// The tables of Sampling and EngineOptions. The command line, the server, the Python module, the
// range checks and the readers of a model's defaults all go through these, so a new option is a
// member of its struct and a row here.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "weir/options.h"
#include "weir/request.h"

namespace weir {

/// The numbers from `low` to `high`. NaN is in no range.
struct Range {
  static constexpr float largest = std::numeric_limits<float>::max();
  static constexpr float above_zero = std::numeric_limits<float>::min();

  float low = 0;
  float high = largest;

  /// "must be from 0 to 1, not 2", or nothing if the value is in the range.
  template <class Number>
  std::optional<std::string> fault(Number value) const {
    const auto exact = static_cast<double>(value);
    if (exact >= low && exact <= high) return std::nullopt;
    return concat("must be ", describe(std::numeric_limits<Number>::is_integer), ", not ", value);
  }

  std::string describe(bool is_integer) const;
};

struct OptionInfo {
  const char* name;  ///< In JSON and Python. "top_k" is --top-k on the command line.
  const char* help;  ///< Null if it is not among the options that commands share.
  Range range;       ///< For an int or a float.

  /// Throws an `invalid_argument` about the field `name` unless the value is in range.
  void check(auto value) const {
    if (const auto fault = range.fault(value)) fail_field({name}, ' ', *fault);
  }
};

/// How much of an embedding of `width` values is kept.
inline OptionInfo dimensions_option(int width) {
  return {.name = "dimensions", .range = {1, static_cast<float>(width)}};
}

/// Calls `visit(info, member)` for each number of Sampling that a model may give a default for.
/// That leaves out `logit_bias` and `seed`, which each front end spells in its own way.
void for_each_sampling_option(const auto& visit) {
  using S = Sampling;
  const auto row = [&](const char* name, auto member, const char* help, Range range) {
    visit(OptionInfo{name, help, range}, member);
  };
  row("temperature", &S::temperature, "0 is greedy; sampling defaults are the model's own", {0});
  row("top_k", &S::top_k, "Keep the N likeliest tokens; 0 keeps all", {0});
  row("top_p", &S::top_p, "Keep the likeliest tokens up to this mass", {Range::above_zero, 1});
  row("min_p", &S::min_p, "Drop tokens below this share of the likeliest", {0, 1});
  row("presence_penalty", &S::presence_penalty, "Subtracted once from each token of the reply",
      {-100, 100});
  row("frequency_penalty", &S::frequency_penalty, "Subtracted for each use of a token in the reply",
      {-100, 100});
  row("repetition_penalty", &S::repetition_penalty,
      "Scales tokens of the prompt and reply; 1 is none", {0.01F, 100});
}

inline constexpr int max_draft_tokens = 15;
inline constexpr Range yarn_range{1, 64};

/// Calls `visit(info, member)` for each of EngineOptions that users set. A std::uint64_t is a size
/// in bytes, and a string is a path. An option's default is valid even if it is out of range.
void for_each_engine_option(const auto& visit) {
  using E = EngineOptions;
  const auto row = [&](const char* name, auto member, const char* help, Range range = {}) {
    visit(OptionInfo{name, help, range}, member);
  };
  row("quant", &E::quant, "The weights' precision; auto keeps a quantised file's, else q8 or q4");
  row("kv", &E::kv, "The precision of the KV cache; auto follows the weights'");
  row("device", &E::device, "Where the model runs");
  row("isa", &E::isa, "The CPU's instruction set; each gives the same bits");
  row("threads", &E::threads, "Worker threads", {1, 1024});
  row("chunk", &E::chunk, "The most prompt tokens in one step", {1, 1 << 20});
  row("context", &E::context, "The most tokens in a sequence (the model's limit, or what fits)",
      {1, 1 << 24});
  row("memory", &E::memory, "The most memory to use, such as 16GiB (all that is free)");
  row("streams", &E::streams, nullptr, {1, 4096});
  row("draft", &E::draft,
      "Speculative decoding; the text is the same. MODEL is a small model or a drafter");
  row("draft_model", &E::draft_model, nullptr);
  row("draft_tokens", &E::draft_tokens,
      "This many drafts in every round, up to 15, even where that is slower",
      {1, max_draft_tokens});
  row("cache_size", &E::cache_size, "Memory for the prefix cache: auto, a size such as 8GiB, or 0");
  row("cache_dir", &E::cache_dir, "Keep that cache here too, across restarts");
  row("cache_dir_size", &E::cache_dir_size, "The most that the folder may hold (16GiB)");
  row("cache_dir_days", &E::cache_dir_days,
      "Delete what is unused there for so long; 0 is never (7)", {0, 36500});
}

/// Throws unless each option is in the range that its table gives.
void check_ranges(const Sampling& sampling);
void check_ranges(const EngineOptions& options);

/// The spellings of an enumeration's values, in their order. The argument only selects the type.
std::span<const std::string_view> spellings(Quant);
std::span<const std::string_view> spellings(Kv);
std::span<const std::string_view> spellings(DeviceKind);
std::span<const std::string_view> spellings(Isa);
std::span<const std::string_view> spellings(Draft);

}  // namespace weir
