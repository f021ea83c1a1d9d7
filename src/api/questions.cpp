#include "api/questions.h"

#include <algorithm>
#include <map>

#include "api/model_parts.h"
#include "base/error.h"
#include "checkpoint/decision_formats.h"
#include "decide/prompt.h"
#include "decide/request.h"

namespace weir {
namespace {

/// Each image is scaled once, however many prompts hold it.
DecisionRequest with_scaled_images(DecisionRequest request, const Model& model) {
  const checkpoint::DecisionConfig* decider = parts_of(model).checkpoint->decision();
  const int pixels =
      request.max_image_pixels.value_or(decider ? decide::trained_image_pixels(*decider) : 0);
  std::map<std::array<std::uint64_t, 2>, Image> done;
  const auto scale = [&](std::vector<MessageImage>& images) {
    for (MessageImage& placed : images) {
      if (placed.scaled) continue;
      const auto digest = placed.image.digest();
      if (!done.contains(digest)) done.emplace(digest, model.scale(placed.image, pixels));
      placed = {placed.offset, done.at(digest), true};
    }
  };
  scale(request.images);
  decide::for_each_passage(request, [&](Passage& passage) { scale(passage.images); });
  return request;
}

engine::Job make_job(const DecisionRequest& request, const Question& question, const Model& model) {
  const Model::Parts& parts = parts_of(model);
  const checkpoint::DecisionConfig* decider = parts.checkpoint->decision();
  decide::Posed posed = decider ? decide::pose(request, question, *decider)
                                : decide::pose(request, question, parts.tokenizer);
  Prompt prompt = model.prompt(posed.conversation);
  if (prompt.opening == Prompt::Opening::reasoning) {
    // The template cannot switch thinking off, and the label must come first.
    std::ranges::copy(parts.tokenizer.encode("\n</think>\n\n"), std::back_inserter(prompt.tokens));
  }
  return {.prompt = std::move(prompt.tokens),
          .images = std::move(prompt.images),
          .goal = engine::Labels{std::move(posed.rows)},
          .salt = request.cache_salt,
          .is_conversation = false};
}

/// Has the cache keep the place where the state ends: for these questions, and for later ones.
void mark_state(std::vector<engine::Job>& jobs, const std::vector<Token>& unlike_any) {
  std::ptrdiff_t shared = std::ssize(unlike_any);
  for (const engine::Job& job : jobs) {
    shared =
        std::min(shared, std::ranges::mismatch(job.prompt, unlike_any).in1 - job.prompt.begin());
  }
  for (engine::Job& job : jobs) job.turns = {static_cast<int>(shared)};
}

}  // namespace

std::vector<engine::Job> api::make_jobs(const DecisionRequest& asked, const Model& model,
                                        const EngineOptions& options) {
  const text::Tokenizer& tokenizer = parts_of(model).tokenizer;
  if (const auto mark = tokenizer.find("<decision>"); mark && tokenizer.is_control(*mark)) {
    refuse_decision_format("Intern-Decision (the token '<decision>')");
  }
  decide::check(asked);
  const DecisionRequest request = with_scaled_images(asked, model);
  const int context = options.context > 0 ? options.context : model.info().context;
  const int limit = std::min(context, decide::max_tokens);

  std::vector<engine::Job> jobs;
  for (const Question& question : request.questions) {
    jobs.push_back(make_job(request, question, model));
    if (std::ssize(jobs.back().prompt) > limit) {
      // Clients know the reference server's words.
      fail(ErrorKind::context_overflow, "Question branch exceeds the ", limit,
           "-token limit; no input was truncated.");
    }
  }
  if (options.cache_size != 0U) {
    mark_state(jobs, make_job(request, {.instructions = {"\x01"}}, model).prompt);
  }
  return jobs;
}

std::vector<Prompt> decision_prompts(const Model& model, const DecisionRequest& request,
                                     const EngineOptions& options) {
  std::vector<Prompt> prompts;
  for (engine::Job& job : api::make_jobs(request, model, options)) {
    prompts.push_back({.tokens = std::move(job.prompt), .images = std::move(job.images)});
  }
  return prompts;
}

}  // namespace weir
