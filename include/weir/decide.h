// Typed decisions: a state and questions in, a probability for each option out, from one reading
// of each prompt. In the System One contract's JSON:
//
//   weir::DecisionRequest request = weir::read_decision_request(body);
//   std::cout << weir::to_json(weir::submit(engine, request).wait());
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/engine.h"
#include "weir/error.h"
#include "weir/in_flight.h"

namespace weir {

/// Text, with images at places in it. The spelling of a control token stays a spelling.
struct Passage {
  std::string text;
  std::vector<MessageImage> images;  ///< In the order of their offsets.

  bool empty() const { return text.empty() && images.empty(); }
};

struct Question {
  enum class Kind {
    choice,  ///< Which of 1 to 255 options? Their order reaches the prompt.
    noul,    ///< Is it true? The options are none, or two: false, then true.
    score,   ///< Which of 1 to 10 levels, from the lowest up?
  };

  struct Option {
    std::string key;                     ///< Of a choice.
    std::optional<Passage> description;  ///< A level must have one.
    std::string legend;  ///< A level as the JSON to echo. Empty echoes the description's text.
  };

  std::string id;  ///< Names the answer. The model never sees it.
  Kind kind = Kind::noul;
  Passage instructions;
  std::vector<Option> options;
};

/// "choice", "noul" or "score".
std::string_view to_string(Question::Kind kind);

struct DecisionRequest {
  std::vector<MessageImage> images;  ///< They come before the text, so each offset is 0.
  std::optional<Passage> state;      ///< Unset is JSON's null.
  std::vector<Question> questions;
  /// Divides the logits. Unset is a decider's own, or 1 for a chat model.
  std::optional<double> temperature;
  /// A larger image is scaled down to this area. Unset is what a decider was trained on, or a
  /// conversation's default.
  std::optional<int> max_image_pixels;
  std::string cache_salt;            ///< As in Request.
  std::vector<std::string> ignored;  ///< The fields of its JSON that have no effect.
  std::string model;                 ///< The one that its JSON names, for a server to choose by.
};

/// Reads a System One request, and decodes its images. `parts` are the files, by name, that its
/// assets may refer to. A fault throws an Error with its `field` and `code`.
DecisionRequest read_decision_request(std::string_view json,
                                      const std::map<std::string, std::string_view>& parts = {});

struct Answer {
  std::string id;
  Question::Kind kind = Question::Kind::noul;
  /// A choice's keys, "false" and "true", or "0", "1", ... The next three follow this order.
  std::vector<std::string> options;
  std::vector<std::string> legend;  ///< Of a score: each level as JSON.
  std::vector<float> logits;        ///< Before the temperature.
  std::vector<double> probabilities;
  int best = 0;           ///< The first of the likeliest options.
  double value = 0;       ///< The mean of the options' indices: a score, or a noul's P(true).
  double confidence = 0;  ///< From 0, for no better than a guess, to 1.
};

struct Decision {
  std::string model;
  std::vector<Answer> answers;  ///< In the order of the questions. None if it was cancelled.
  bool cancelled = false;
  double temperature = 1;
  /// False for a chat model that was given no temperature: its probabilities rank the options, but
  /// do not say how often it is right.
  bool calibrated = false;
  /// The prompt's fields only. `cache_n + prompt_n` is the tokens of every question's prompt.
  Timings timings;
};

/// The System One response, on one line.
std::string to_json(const Decision& decision);

/// As a Listener: one of the two is called once, from the engine's thread. Either may be empty.
struct DecisionListener {
  std::function<void(const Decision&)> on_decision;
  std::function<void(std::exception_ptr)> on_failure;
};

using PendingDecision = InFlight<Decision>;

/// Starts a decision, from any thread. A request that this model cannot take throws here, before
/// any work: `invalid_argument`, or `context_overflow` if a question's prompt is over 8,192 tokens.
PendingDecision submit(Engine& engine, const DecisionRequest& request,
                       DecisionListener listener = {});

/// The prompt of each question. It throws as `submit` does, and needs no weights.
std::vector<Prompt> decision_prompts(const Model& model, const DecisionRequest& request,
                                     const EngineOptions& options = {});

}  // namespace weir
