// drafts MODEL DRAFTER COUNT LENGTH BIASED TOKEN...: replies to the tokens with LENGTH more,
// unrounded and with COUNT drafts a round. DRAFTER is "mtp" or a path. It writes the reply on a
// line, and then the logits that each draft was drawn from, as f32.
//
// The reply is greedy among the first BIASED ids, so that even a random drafter is often right.

#include <iostream>

#include "../unit/engine/rig.h"

int main(int argc, char** argv) try {
  using namespace weir;
  if (argc < 7) return 2;
  ModelFiles files;
  const auto target = checkpoint::open(argv[1], files);
  const bool is_own = argv[2] == std::string_view("mtp");
  const auto drafter =
      is_own ? checkpoint::mtp_of(*target) : checkpoint::open_drafter(argv[2], files);
  if (!drafter) return 2;
  const int count = std::stoi(argv[3]);
  engine::Rig rig({.quant = Quant::none,
                   .chunk = 24,
                   .streams = 1,
                   .drafting = {.fixed = count, .rows = count},
                   .network = engine::DraftNetwork{*drafter}},
                  *target);
  std::string logits;
  rig.device->on_draw = [&](const ops::SamplingParams& draw, std::span<const float> row) {
    if (!draw.logprobs) logits.append(reinterpret_cast<const char*>(row.data()), row.size_bytes());
  };
  engine::Job job = engine::job({}, std::stoi(argv[4]));
  for (int i = 6; i < argc; ++i) job.prompt.push_back(std::stoi(argv[i]));
  goal(job).vocabulary = target->config().vocabulary;
  for (Token token = 0; token < std::stoi(argv[5]); ++token)
    goal(job).sampling.logit_bias[token] = 100;
  const auto reply = rig.run(std::move(job));
  if (reply->failure) std::rethrow_exception(reply->failure);
  for (const Token token : reply->tokens) std::cout << token << ' ';
  std::cout << '\n' << logits;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
