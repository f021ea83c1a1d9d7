// What a turn of a long, warm conversation costs outside the model's own operations: rendering,
// tokenizing, look-up and restoring.
//
//   warm_turn MODEL [TOKENS = 32000] [TURNS = 9] [CACHE_DIR]
//
// The conversation is always the same, so with a folder its long first reading is done only once.
#include <array>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "timing.h"
#include "weir/weir.h"

namespace {

using weir::bench::operations;
using weir::bench::seconds_for;

void add_round(weir::Conversation& chat, std::mt19937& random, int words) {
  for (const char* role : {"assistant", "user"}) {
    std::string text = "So";
    for (int i = 0; i < words; ++i)
      text += std::array{" the", " fox", " ran", " home"}[random() % 4];
    chat.messages.push_back({.role = role, .content = text});
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2) throw std::invalid_argument("usage: warm_turn MODEL [TOKENS] [TURNS] [CACHE_DIR]");
  const std::size_t tokens = count > 2 ? std::stoul(arguments[2]) : 32000;
  const int turns = count > 3 ? std::stoi(arguments[3]) : 9;
  const weir::Model model = weir::Model::open(arguments[1]);
  weir::EngineOptions options{.streams = 1, .cache_dir = count > 4 ? arguments[4] : ""};
  options.profile = true;
  weir::Engine engine(model, options);

  std::mt19937 random;
  weir::Conversation chat{.messages = {{"system", "Be brief."}, {"user", "Hello."}}};
  for (std::size_t read = 0; read < tokens;) {
    for (int i = 0; i < 2; ++i) add_round(chat, random, 60);
    const weir::Timings timings =
        engine.generate({.prompt = model.prompt(chat), .max_tokens = 1}).timings;
    read = timings.cache_n + timings.prompt_n;
    std::fprintf(stderr, "%zu tokens, %d computed in %.0f ms\n", read, timings.prompt_n,
                 timings.prompt_ms);
  }

  std::printf("| Reused | Computed | Render and tokenize, ms | Look up and restore, ms | Both |\n");
  std::printf("| --: | --: | --: | --: | --: |\n");
  random.seed(std::random_device()());  // Turns that no earlier run has saved.
  for (int turn = 0; turn < turns; ++turn) {
    add_round(chat, random, 4);
    weir::Request request{.max_tokens = 1};
    weir::Timings timings;
    const double rendering = 1000 * seconds_for([&] { request.prompt = model.prompt(chat); });
    const double before = operations(engine);
    const double running = seconds_for([&] { timings = engine.generate(request).timings; });
    const double restoring = 1000 * (running - (operations(engine) - before));
    std::printf("| %d | %d | %.2f | %.2f | %.2f |\n", timings.cache_n, timings.prompt_n, rendering,
                restoring, rendering + restoring);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
