#include "tools/calibration_text.h"

#include <algorithm>

#include "base/error.h"

namespace weir::tools {
namespace {

struct Opening {
  bool is_request;  ///< Put to the model as a user's message, not continued as a document.
  std::string_view text;
};

// What people ask these models for, and the kinds of document that they are given to read.
constexpr Opening openings[] = {
    {false, "The town lies on the river, and was first recorded in"},
    {true, "Write a Python function that merges overlapping intervals, with tests."},
    {false, "She was born in 1921, the daughter of"},
    {true,
     "A tank fills in 6 hours and drains in 10. How long does it take to fill with the drain "
     "open?"},
    {false, "Abstract. We report measurements of"},
    {false, "#include <stdio.h>\n\n/* Reads"},
    {true, "请介绍一下长江的地理和历史。"},
    {false, "The government said on Tuesday that"},
    {false, "The album was released in"},
    {true, "Tell me a story about a lighthouse keeper."},
    {false, "{\n  \"name\": \""},
    {false, "During the war, the ship was"},
    {true, "Explique en français comment fonctionne un moteur électrique."},
    {false, "\"I don't believe it,\" he said."},
    {false, "The species is found in"},
    {true, "My laptop will not connect to the office network. What should I check?"},
};

int window_size(const Model& model) { return std::min(512, model.info().context); }

Prompt make_prompt(const Model& model, const Opening& opening) {
  try {
    if (opening.is_request)
      return model.prompt(Conversation{{{"user", std::string(opening.text)}}});
  } catch (const Error&) {
    // A base model has no template, and continues the request as a document.
  }
  return model.prompt(opening.text);
}

/// With experts on disk, the writing would take days.
void require_room(const Model& model, const EngineOptions& options) {
  try {
    if (plan(model, options).resident_experts == 0) return;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
  }
  fail(ErrorKind::resources, "the whole model does not fit in memory, so it cannot write its own ",
       "calibration text; give --calibration TEXTFILE, for which one layer at a time is enough");
}

}  // namespace

std::vector<std::vector<Token>> read_calibration(const Model& model, std::string_view text,
                                                 int tokens) {
  const std::vector<Token> all = model.tokenize(text);
  const int count = static_cast<int>(std::min<std::size_t>(tokens, all.size()));
  std::vector<std::vector<Token>> windows;
  for (int first = 0; first < count; first += window_size(model)) {
    windows.emplace_back(all.begin() + first,
                         all.begin() + std::min(count, first + window_size(model)));
  }
  return windows;
}

std::vector<std::vector<Token>> write_calibration(const Model& model, EngineOptions options,
                                                  int tokens, const Observer& observer) {
  const int size = std::min(tokens, window_size(model));
  options.context = window_size(model);
  options.quant = Quant::q4;  // Whatever the memory, so that every machine writes the same text.
  options.device = DeviceKind::cpu;
  options.streams = std::min(tokens / size, 32);
  options.cache_size = 0;
  options.draft = Draft::none;  // Many streams fill the step already.
  std::uint64_t written = 0;
  std::uint64_t total = 0;
  std::vector<Request> requests;
  for (int i = 0; i < tokens / size; ++i) {
    Prompt prompt = make_prompt(model, openings[i % std::size(openings)]);
    prompt.tokens.resize(std::min<std::size_t>(prompt.tokens.size(), size - 1));
    const int length = size - static_cast<int>(prompt.tokens.size());
    total += length;
    requests.push_back({.prompt = std::move(prompt),
                        .sampling = {.temperature = 1,
                                     .top_k = 0,
                                     .top_p = 1,
                                     .min_p = 0,
                                     .presence_penalty = 0,
                                     .frequency_penalty = 0,
                                     .repetition_penalty = 1,
                                     .seed = i},
                        .max_tokens = length,
                        .ignore_eos = true});
  }

  require_room(model, options);
  Engine engine(model, options, {.progress = observer.progress});
  const auto on_delta = [&](const Delta& delta) {
    written += delta.tokens.size();
    if (observer.progress && !delta.tokens.empty())
      observer.progress("writing calibration text", written, total);
  };
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  for (const Request& request : requests)
    generations.push_back(engine.submit(request, {.on_delta = on_delta}));
  std::vector<std::vector<Token>> windows;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Reply reply = generations[i].wait();
    std::vector<Token>& window = windows.emplace_back(requests[i].prompt.tokens);
    window.insert(window.end(), reply.tokens.begin(), reply.tokens.end());
  }
  return windows;
}

}  // namespace weir::tools
