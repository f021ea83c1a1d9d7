#include "api/job.h"

#include <algorithm>
#include <climits>
#include <random>

#include "api/model_parts.h"
#include "chat/answer_grammar.h"
#include "chat/tags.h"

namespace weir::api {
namespace {

std::uint64_t fresh_seed() {
  std::random_device entropy;
  return std::uint64_t{entropy()} << 32 | entropy();
}

/// Choice 0 keeps the seed. The others' are far from any seed that a client would try next.
std::uint64_t choice_seed(std::uint64_t seed, int choice) {
  return seed + choice * 0x9E3779B97F4A7C15U;
}

}  // namespace

std::uint64_t settings_bytes(const Request& request) {
  const Prompt& prompt = request.prompt;
  std::uint64_t bytes =
      4096 + request.response_format.schema.size() + 128 * request.sampling.logit_bias.size() +
      sizeof(int) * prompt.turns.size() + sizeof(PromptImage) * prompt.images.size();
  for (const std::string& tool : prompt.tools) bytes += 4 * tool.size();
  for (const std::string& stop : request.stop) bytes += 128 + 10 * stop.size();
  return bytes;
}

engine::Job make_job(const std::shared_ptr<const Compiled>& compiled, int choice,
                     const Model& model, int context) {
  const Request& request = compiled->request;
  const Model::Parts& parts = parts_of(model);
  // A guide has a mask, and a copy of the grammar.
  Loan memory(settings_bytes(request) +
              (compiled->grammar
                   ? parts.tokenizer.size() / 8 + 128 * compiled->grammar->grammar.size()
                   : 0));
  const int room = context - static_cast<int>(request.prompt.tokens.size());
  engine::Generate goal{
      .sampling = parts.sampling.complete(request.sampling, request.prompt),
      .vocabulary = parts.tokenizer.size(),
      .end_tokens = request.ignore_eos ? std::vector<Token>{} : parts.end_tokens,
      .min_tokens = request.min_tokens,
      .max_tokens = std::min(request.max_tokens.value_or(room), room),
      .logprobs = request.logprobs,
      .score_from = request.score_prompt ? std::optional(1) : std::nullopt,
      .call_token = parts.tokenizer.find(chat::call_open),
  };
  std::ranges::copy(request.stop_tokens, std::back_inserter(goal.end_tokens));
  if (!request.ignore_eos)
    std::ranges::copy(request.prompt.end_tokens, std::back_inserter(goal.end_tokens));
  const std::optional<std::uint64_t> seed = goal.sampling.seed;
  goal.sampling.seed = seed ? choice_seed(*seed, choice) : fresh_seed();
  if (compiled->grammar) {
    goal.guide = parts.constraints.guide(request, compiled->grammar, goal.max_tokens);
  }
  return {.images = request.prompt.images,
          .goal = std::move(goal),
          .salt = request.cache_salt,
          .turns = request.reusable_tokens ? std::vector{*request.reusable_tokens}
                                           : request.prompt.turns,
          .preamble = parts.prompter.preamble(request.prompt.tokens),
          .is_conversation = request.prompt.end_tokens.empty() && !request.reusable_tokens,
          .reusable = request.reusable_tokens.value_or(INT_MAX),
          .group = compiled->group,
          .stem = {compiled, &request.prompt.tokens},
          .stem_length = std::ssize(request.prompt.tokens),
          .memory = std::move(memory)};
}

}  // namespace weir::api
