// The C++ side of interfaces.py. For each line of standard input, which is a job in JSON, it prints
// how long the public API took, and how much of that was the engine's own: the model's operations,
// and for a job that is `cold`, the loading of its tokenizer and weights.
#include <iostream>
#include <optional>
#include <string>

#include "json/parse.h"
#include "timing.h"
#include "weir/weir.h"

namespace {

using namespace weir;
using namespace bench;

std::vector<std::string> texts(const Json& array) {
  std::vector<std::string> all;
  for (const Json& item : array.items())
    all.push_back(item.is_string() ? item.text() : item.dump());
  return all;
}

Request request_for(const Json& job) {
  Request request{.sampling = {.seed = 1}, .max_tokens = job["max_tokens"].integer<int>()};
  request.ignore_eos = job["ignore_eos"].truthy();
  request.cache_salt = job["cache_salt"].text();
  if (job["schema"].truthy())
    request.response_format = {ResponseFormat::Kind::json_schema, job["schema"].dump()};
  if (job["tools"].truthy()) {
    request.tool_choice.kind = ToolChoice::Kind::required;
    request.parallel_tool_calls = false;
  }
  return request;
}

/// Returns how many things it made: tokens, answers, vectors, scores or rows.
std::size_t perform(const Json& job, Engine& engine) {
  const Model& model = engine.model();
  const std::string& kind = job["kind"].text();
  const std::string& text = job["text"].text();
  Request request = request_for(job);
  if (kind == "chat") {
    Conversation chat{.messages = {{"user", text}}, .tools = texts(job["tools"]), .think = false};
    if (job["image"].truthy()) chat.messages[0].images = {{0, read_image(job["image"].text())}};
    request.prompt = model.prompt(chat);
    return engine.generate(request).tokens.size();
  }
  if (kind == "infill") {
    request.prompt = model.infill({text, job["suffix"].text()});
    return engine.generate(request).tokens.size();
  }
  if (kind == "decide")
    return submit(engine, read_decision_request(job.dump())).wait().answers.size();
  if (kind == "embed") {
    EmbeddingRequest inputs;
    for (const std::string& each : texts(job["texts"]))
      inputs.inputs.push_back(model.tokenize(each));
    return embed(engine, inputs).wait().vectors.size();
  }
  if (kind == "rerank")
    return rerank(engine, {text, texts(job["texts"]), "", request.cache_salt}).wait().scores.size();
  if (kind == "eval") return evaluate(engine, nullptr, make_windows(model, text, 512)).tokens;
  if (kind == "tokenize") return model.tokenize(text).size();
  if (kind != "batch") throw std::invalid_argument("no job is of the kind " + kind);
  RowFile rows(job["file"].text(), text);
  Batch batch(engine, {.prompt = text, .conversation = {.think = false}, .request = request});
  std::size_t count = 0;
  while (const auto result = batch.next([&] { return rows.next(); }))
    count += result->error.empty();
  return count;
}

class Worker {
 public:
  Json time(const Json& job) {
    std::size_t count = 0;
    double own = 0;
    std::optional<Engine> cold;
    const bool is_warm = !job["cold"].truthy();
    if (is_warm && !warm_) warm_.emplace(Model::open(job["model"].text()), options());
    const double seconds = seconds_for([&] {
      if (job["kind"].text() == "pull") {
        pull(job["model"].text());
      } else if (job["kind"].text() == "quantize") {
        own = quantize_to(job["file"].text(), Model::open(job["model"].text()), job["text"].text());
      } else {
        if (!is_warm)
          own = seconds_for([&] { cold.emplace(Model::open(job["model"].text()), options()); });
        Engine& engine = cold ? *cold : warm_.value();
        own -= operations(engine);
        count = perform(job, engine);
        own += operations(engine);
      }
    });
    return Json::object({{"seconds", seconds}, {"own", own}, {"count", count}});
  }

 private:
  /// Those that interfaces.py gives the other interfaces.
  static EngineOptions options() {
    return {.streams = 32, .cache_size = 256 << 20, .profile = true, .draft = Draft::none};
  }

  static double quantize_to(const std::string& folder, const Model& model,
                            const std::string& text) {
    return seconds_for([&] { quantize(model, folder, {.calibration = text}); });
  }

  std::optional<Engine> warm_;
};

}  // namespace

int main() try {
  Worker worker;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << worker.time(json::parse(line)).line() << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
