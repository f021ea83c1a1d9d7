// MTP at a simulated acceptance against plain decoding, with the engines side by side and taking
// turns, so that both meet the same machine. The drafted text is nonsense; only the time is real.
//
//   simulated_drafts MODEL [ACCEPTANCE = 0.7] [TURNS = 12]
#include <cstdio>
#include <string>
#include <vector>

#include "weir/weir.h"

namespace {

struct Runner {
  const char* name;
  weir::Engine engine;
  double milliseconds = 0;
  int tokens = 0;
  int drafts = 0;
  int accepted = 0;

  void take_turn() {
    const weir::Timings timings =
        engine.generate({.prompt = {{1, 2}}, .max_tokens = 101, .ignore_eos = true}).timings;
    milliseconds += timings.predicted_ms;
    tokens += timings.predicted_n - 1;
    drafts += timings.draft_n;
    accepted += timings.draft_n_accepted;
  }
  double rate() const { return 1000 * tokens / milliseconds; }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::fprintf(stderr, "usage: simulated_drafts MODEL [ACCEPTANCE] [TURNS]\n");
    return 2;
  }
  const weir::Model model = weir::Model::open(argv[1]);
  weir::EngineOptions options{
      .quant = weir::Quant::q4, .context = 256, .cache_size = 0, .draft = weir::Draft::none};
  std::vector<Runner> runners;
  runners.push_back({"Plain", weir::Engine(model, options)});
  options.draft = weir::Draft::mtp;
  options.simulated_acceptance = argc > 2 ? std::stof(argv[2]) : 0.7F;
  runners.push_back({"MTP, as many drafts as pay", weir::Engine(model, options)});
  options.draft_tokens = 3;
  runners.push_back({"MTP, three drafts", weir::Engine(model, options)});

  for (int turn = argc > 3 ? std::stoi(argv[3]) : 12; turn > 0; --turn) {
    for (std::size_t i = 0; i < runners.size(); ++i) {
      runners[(turn + i) % runners.size()].take_turn();
    }
  }
  std::printf("| Simulated | Tokens/s | Speed-up | Accepted |\n| --- | --: | --: | --: |\n");
  for (const Runner& runner : runners) {
    std::printf("| %s | %.1f | %.2f | %d of %d |\n", runner.name, runner.rate(),
                runner.rate() / runners[0].rate(), runner.accepted, runner.drafts);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
