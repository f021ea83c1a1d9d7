#include "api/questions.h"

#include <algorithm>
#include <map>

#include "api/gathering.h"
#include "api/job.h"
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

engine::Job pose_job(const DecisionRequest& request, const Question& question, const Model& model) {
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
          .salt = request.cache_salt};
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

  // The prompt of a question that is unlike any other.
  const auto stem = std::make_shared<const std::vector<Token>>(
      pose_job(request, {.instructions = {"\x01"}}, model).prompt);
  std::vector<engine::Job> jobs;
  for (const Question& question : request.questions) {
    Preparation::pause();
    engine::Job& job = jobs.emplace_back(pose_job(request, question, model));
    if (std::ssize(job.prompt) > limit) {
      // Clients know the reference server's words.
      fail(ErrorKind::context_overflow, "Question branch exceeds the ", limit,
           "-token limit; no input was truncated.");
    }
    cut_to_stem(job, stem);
    const std::uint64_t answer = 1024 + 256 * question.options.size();
    job.memory = Loan(answer + job.salt.size() + sizeof(Token) * job.prompt.size() +
                      sizeof(PromptImage) * job.images.size() +
                      (jobs.size() == 1 ? prompt_token_bytes * limit : 0));
  }
  join_at_stem(jobs);
  return jobs;
}

std::vector<Prompt> decision_prompts(const Model& model, const DecisionRequest& request,
                                     const EngineOptions& options) {
  std::vector<Prompt> prompts;
  for (engine::Job& job : api::make_jobs(request, model, options)) {
    job.complete_prompt();
    prompts.push_back({.tokens = std::move(job.prompt), .images = std::move(job.images)});
  }
  return prompts;
}

}  // namespace weir
