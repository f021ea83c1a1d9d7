#include <algorithm>

#include "api/job.h"
#include "api/model_parts.h"
#include "base/error.h"
#include "base/option_tables.h"
#include "model/image_encoder.h"
#include "weir/engine.h"

namespace weir {
namespace {

void check(const char* name, std::optional<int> value, Range range = {}) {
  if (value) OptionInfo{.name = name, .range = range}.check(*value);
}

void check_sampling(const Sampling& sampling) {
  check_ranges(sampling);
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (bias <= Range::largest) continue;
    fail_field({"logit_bias"}, " of token ", token,
               " must be a finite number, or minus infinity, not ", bias);
  }
}

/// Tokens that are no field of the request are the prompt's.
void check_token(const FieldPath& field, Token token, const ModelInfo& model) {
  if (token >= 0 && token < model.vocabulary) return;
  fail_field(field, field.empty() ? "the prompt" : "", " holds token ", token,
             ", but this model's ids run from 0 to ", model.vocabulary - 1);
}

void check_length(const Request& request, int context, const ModelInfo& model) {
  const int prompt = static_cast<int>(request.prompt.tokens.size());
  const int reply = request.max_tokens == 0 ? 0 : std::max(request.min_tokens, 1);
  if (prompt <= context - reply) return;
  const char* hint = context < model.context ? ", or raise --context" : "";
  if (request.min_tokens >= context) {
    throw Error(ErrorKind::context_overflow,
                concat("min_tokens must be below the context of ", context, "; lower it", hint),
                {"min_tokens"});
  }
  throw Error(
      {.prompt_tokens = prompt, .limit = prompt > context ? context : context - reply},
      concat("the prompt has ", prompt, " tokens",
             reply > 1 ? concat(" and the reply at least ", reply) : "", ", but the context holds ",
             context, reply > 0 ? " with the reply" : "", "; shorten the prompt", hint));
}

void check_images(const Prompt& prompt, const ModelInfo& info) {
  if (!prompt.images.empty() && !info.has_vision) {
    fail(ErrorKind::invalid_argument, "the prompt has an image, but ", quote(info.name),
         " reads only text");
  }
  std::int64_t end = 0;
  for (const auto& [position, image] : prompt.images) {
    const bool after_text = position > end;
    end = std::int64_t{position} + model::count_tokens(image);
    if (image.width() % model::token_pixels != 0 || image.height() % model::token_pixels != 0 ||
        !after_text || end > std::ssize(prompt.tokens)) {
      fail(ErrorKind::invalid_argument, "the image at token ", position,
           " does not fit the prompt's tokens; make prompts with images by Model::prompt");
    }
  }
}

}  // namespace

void validate(const Request& request) {
  check_sampling(request.sampling);
  check("max_tokens", request.max_tokens);
  check("min_tokens", request.min_tokens);
  check("thinking_budget", request.thinking_budget);
  check("reusable_tokens", request.reusable_tokens);
  check("logprobs", request.logprobs, {0, 1024});
  if (request.max_tokens && request.min_tokens > *request.max_tokens) {
    // The other setting goes unnamed, since each protocol has its own name for it.
    fail_field({"min_tokens"}, " (", request.min_tokens, ") is above the reply's maximum length (",
               *request.max_tokens, "); lower the one or raise the other");
  }
  if (std::ranges::count(request.stop, "") > 0) {
    fail_field({"stop"}, " holds an empty string, which would end every reply at once");
  }
}

void validate(const Request& request, const Model& model, const EngineOptions& options) {
  api::compile(request, model, options);
}

void api::require_writer(const ModelInfo& model) {
  if (model.decider) {
    fail(ErrorKind::invalid_argument, "this model is a decider, which predicts no text; ask it ",
         "typed questions, with `weir decide` or POST /v1/systemone");
  }
  if (model.writes()) return;
  fail(ErrorKind::bad_model, "this model ", model.embedder ? "embeds" : "ranks",
       " text, and writes none; choose a chat model, or serve this one and POST ",
       model.embedder ? "/v1/embeddings" : "/v1/rerank");
}

api::Compiled api::compile(Request request, const Model& model, const EngineOptions& options) {
  validate(request);
  const ModelInfo& info = model.info();
  api::require_writer(info);
  const std::vector<Token>& prompt = request.prompt.tokens;
  if (prompt.empty())
    fail(ErrorKind::invalid_argument, "the prompt is empty; give at least one token");
  for (const Token token : prompt) check_token({}, token, info);
  check_images(request.prompt, info);
  for (const auto& [token, bias] : request.sampling.logit_bias)
    check_token({"logit_bias"}, token, info);
  for (const Token token : request.stop_tokens) check_token({"stop_tokens"}, token, info);
  check_length(request, options.context > 0 ? options.context : info.context, info);
  const bool is_free = request.response_format.kind == ResponseFormat::Kind::text;
  if (request.stop.empty() && is_free && !request.ignore_eos) request.stop = parts_of(model).stop;
  Preparation::pause();
  Loan memory(settings_bytes(request) + prompt_token_bytes * prompt.size());
  auto grammar = parts_of(model).constraints.compile(request);
  const std::uint64_t group = request.group == 0 ? engine::new_group() : request.group;
  return {std::move(request), std::move(grammar), group, std::move(memory)};
}

}  // namespace weir
