#include "weir/rerank.h"

#include "api/gathering.h"
#include "api/model_parts.h"
#include "base/error.h"
#include "base/math.h"

namespace weir {
namespace {

// The prompt that Qwen3-Reranker was trained on.
constexpr std::string_view usual_instruction =
    "Given a web search query, retrieve relevant passages that answer the query";
constexpr std::string_view before_instruction =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n<Instruct>: ";
constexpr std::string_view after_instruction =
    "\n<Query>: {query}\n<Document>: {document}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n";

/// The rows of the head for "yes" and "no", or one that is their difference.
std::vector<Token> verdict_rows(const Model::Parts& model) {
  if (model.info.reranker) {
    return model.checkpoint->config().readout == 1 ? std::vector<Token>{0}
                                                   : std::vector<Token>{0, 1};
  }
  api::require_writer(model.info);
  const auto yes = model.tokenizer.find("yes");
  const auto no = model.tokenizer.find("no");
  if (!yes || !no || !model.tokenizer.find("<|im_start|>")) {
    fail(ErrorKind::bad_model, "this model cannot rank, as it lacks a token for 'yes', 'no' or ",
         "<|im_start|>; choose a reranker, such as Qwen/Qwen3-Reranker-0.6B");
  }
  return {*yes, *no};
}

text::MarkedText fill_in(std::string_view form, const RerankRequest& request,
                         std::string_view document) {
  const std::pair<std::string_view, std::string_view> blanks[] = {
      {usual_instruction, request.instruction.empty() ? usual_instruction : request.instruction},
      {"{query}", request.query},
      {"{document}", document}};
  text::MarkedText filled;
  while (!form.empty()) {
    const auto& [name, words] = *std::ranges::min_element(
        blanks, {}, [&](const auto& blank) { return form.find(blank.first); });
    const std::size_t at = form.find(name);
    filled.append(form.substr(0, at));
    if (at == form.npos) break;
    filled.append(words, true);
    form.remove_prefix(at + name.size());
  }
  return filled;
}

std::vector<engine::Job> ranking_jobs(const RerankRequest& request, const Engine& engine) {
  const Model::Parts& model = parts_of(engine.model());
  const std::vector<Token> rows = verdict_rows(model);
  const std::string form = model.rerank_template.empty()
                               ? concat(before_instruction, usual_instruction, after_instruction)
                               : model.rerank_template;
  if (!request.instruction.empty() && form.find(usual_instruction) == form.npos) {
    fail_field({"instruction"}, " has no place in this model's prompt; leave it out");
  }
  const auto tokens_for = [&](std::string_view document) {
    Preparation::pause();
    const Loan memory(tokenizing_bytes *
                      (request.instruction.size() + request.query.size() + document.size()));
    return model.tokenizer.encode(fill_in(form, request, document));
  };

  // The prompt of a document that is unlike any other.
  const auto stem = std::make_shared<const std::vector<Token>>(tokens_for("\x01"));
  const int context = engine.info().options.context;
  std::vector<engine::Job> jobs;
  for (const std::string& document : request.documents) {
    engine::Job job{
        .prompt = tokens_for(document), .goal = engine::Labels{rows}, .salt = request.cache_salt};
    if (std::ssize(job.prompt) > context) {
      fail(ErrorKind::context_overflow, "document ", jobs.size(), " has ", job.prompt.size(),
           " tokens with the query, but the context holds ", context, "; split it");
    }
    api::cut_to_stem(job, stem);
    job.memory = Loan(512 + job.salt.size() + sizeof(Token) * job.prompt.size());
    jobs.push_back(std::move(job));
  }
  const int query_end = api::join_at_stem(jobs);
  for (engine::Job& job : jobs) job.reusable = query_end;
  return jobs;
}

}  // namespace

InFlight<Ranking> rerank(Engine& engine, const RerankRequest& request,
                         ResultListener<Ranking> listener) {
  std::vector<engine::Job> jobs = ranking_jobs(request, engine);
  Ranking blank{.scores = std::vector<float>(jobs.size())};
  const auto take = [](Ranking& ranking, std::size_t index, std::span<const float> logits) {
    const double odds = logits[0] - (logits.size() > 1 ? double{logits[1]} : 0);
    ranking.scores[index] =
        static_cast<float>(1 / (1 + math::exp(std::clamp(-odds, -100.0, 100.0))));
  };
  const auto conclude = [](Ranking& ranking) {
    if (ranking.cancelled) ranking.scores.clear();
  };
  return api::Gathering<Ranking>::start(engine, std::move(jobs), {std::move(blank), take, conclude},
                                        std::move(listener));
}

}  // namespace weir
