#include "weir/embed.h"

#include <cmath>
#include <numeric>

#include "api/gathering.h"
#include "api/model_parts.h"
#include "base/option_tables.h"
#include "engine/cache/placement.h"

namespace weir {
namespace {

using checkpoint::Pooling;

void check_input(std::span<const Token> tokens, int index, const Engine& engine) {
  const FieldPath field{"inputs", index};
  const int vocabulary = engine.model().info().vocabulary;
  if (tokens.empty()) fail_field(field, " is empty; give at least one token");
  for (const Token token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    fail_field(field, " holds token ", token, ", but this model's ids run from 0 to ",
               vocabulary - 1);
  }
  if (const int context = engine.info().options.context; std::ssize(tokens) > context) {
    throw Error(ErrorKind::context_overflow,
                concat(format_field(field), " has ", tokens.size(),
                       " tokens, but the context holds ", context, "; split it"),
                field);
  }
}

Pooling pooling_of(Engine& engine) {
  const Model::Parts& model = parts_of(engine.model());
  if (model.info.decider || model.info.reranker) api::require_writer(model.info);
  if (const auto& pooling = model.checkpoint->config().pooling) return *pooling;
  Engine::Parts& parts = parts_of(engine);
  std::call_once(parts.pooling_notice, [&] {
    notify({parts.setup.allotment.target.settings.notice}, "the model's files name no pooling, so ",
           "an embedding is its last token's state, normalised; an embedder gives better ones");
  });
  return {};
}

std::vector<engine::Job> embedding_jobs(const EmbeddingRequest& request, const Engine& engine,
                                        Pooling::Kind pooling, int dimensions) {
  if (request.inputs.empty()) return {};
  const bool is_mean = pooling == Pooling::Kind::mean;
  // Queries begin with one instruction, which is then read once. A mean needs every position.
  const bool shares = request.inputs.size() > 1 && !is_mean;
  const auto stem = std::make_shared<const std::vector<Token>>(shares ? request.inputs.front()
                                                                      : std::vector<Token>());
  std::vector<engine::Job> jobs;
  for (const std::vector<Token>& tokens : request.inputs) {
    check_input(tokens, static_cast<int>(jobs.size()), engine);
    Loan memory(512 + request.cache_salt.size() + sizeof(Token) * tokens.size() +
                2 * sizeof(float) * dimensions);
    jobs.push_back({.prompt = tokens,
                    .goal = engine::Hidden{is_mean ? 0 : static_cast<int>(tokens.size()) - 1},
                    .salt = request.cache_salt,
                    .memory = std::move(memory)});
    api::cut_to_stem(jobs.back(), stem);
  }
  const int shared = api::join_at_stem(jobs);
  for (engine::Job& job : jobs) job.reusable = shared > engine::snapshot_slack ? shared : 0;
  return jobs;
}

double length_of(std::span<const float> vector) {
  return std::sqrt(std::accumulate(vector.begin(), vector.end(), 0.0,
                                   [](double sum, double value) { return sum + value * value; }));
}

}  // namespace

InFlight<Embeddings> embed(Engine& engine, const EmbeddingRequest& request,
                           ResultListener<Embeddings> listener) {
  const Pooling pooling = pooling_of(engine);
  const int width = engine.model().info().width;
  const int dimensions = request.dimensions.value_or(width);
  dimensions_option(width).check(dimensions);
  std::vector<engine::Job> jobs = embedding_jobs(request, engine, pooling.kind, dimensions);

  std::vector<std::size_t> counts;  // Of the states that make each vector.
  counts.reserve(jobs.size());
  for (const std::vector<Token>& tokens : request.inputs) {
    counts.push_back(pooling.kind == Pooling::Kind::mean ? tokens.size() : 1);
  }
  Embeddings blank{.vectors = std::vector(jobs.size(), std::vector<float>(dimensions))};
  const auto take = [](Embeddings& all, std::size_t index, std::span<const float> state) {
    std::ranges::transform(all.vectors[index], state, all.vectors[index].begin(), std::plus());
  };
  const auto conclude = [counts = std::move(counts), normalises = request.normalise.value_or(
                                                         pooling.normalises)](Embeddings& all) {
    if (all.cancelled) all.vectors.clear();
    for (std::size_t i = 0; i < all.vectors.size(); ++i) {
      const double divisor =
          normalises ? std::max(length_of(all.vectors[i]), 1e-12) : static_cast<double>(counts[i]);
      for (float& value : all.vectors[i]) value = static_cast<float>(value / divisor);
    }
  };
  return api::Gathering<Embeddings>::start(engine, std::move(jobs),
                                           {std::move(blank), take, conclude}, std::move(listener));
}

}  // namespace weir
