// OpenAI's Completions: plain text or token ids, with no template.

#include <algorithm>
#include <map>

#include "base/hex.h"
#include "base/preparation.h"
#include "base/utf8.h"
#include "server/protocols/choice_writer.h"
#include "server/protocols/reading.h"
#include "server/protocols/text_offsets.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

constexpr int default_max_tokens = 16;

/// Part of a character is spelt "bytes:\xe4\xbd", so that no two tokens share a key.
std::string spelling(const std::string& bytes) {
  if (valid_prefix(bytes) == bytes.size()) return bytes;
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += "\\x" + to_hex(byte, 2);
  return text;
}

/// Log-probabilities, in this protocol's columns.
class ScoreTable {
 public:
  /// `offsets` goes on from one of a choice's tables to the next.
  ScoreTable(const Model& model, TextOffsets& offsets) : model_(model), places_(offsets) {}

  /// A prompt's first token, which nothing predicts.
  void add_unscored(Token token, bool is_shown) { add_row(token, is_shown, nullptr, nullptr); }

  void add(const ScoredToken& scored, bool is_shown) {
    Json top = Json::object();
    for (const auto& [token, logprob] : scored.top) add_alternative(top, token, logprob);
    add_alternative(top, scored.token, scored.logprob);
    add_row(scored.token, is_shown, logprob_json(scored.logprob), Json::verbatim(top.dump()));
  }

  Json take() {
    Json table = Json::object();
    table.add("tokens", std::move(tokens_));
    table.add("token_logprobs", std::move(logprobs_));
    table.add("top_logprobs", std::move(tops_));
    table.add("text_offset", std::move(offsets_));
    return table;
  }

 private:
  void add_alternative(Json& top, Token token, float logprob) const {
    const std::string key = spelling(model_.detokenize({&token, 1}));
    if (!top.find(key)) top.add(key, logprob_json(logprob));
  }

  void add_row(Token token, bool is_shown, Json logprob, Json top) {
    const std::string bytes = model_.detokenize({&token, 1});
    tokens_.push(spelling(bytes));
    logprobs_.push(std::move(logprob));
    tops_.push(std::move(top));
    offsets_.push(places_.next(is_shown ? std::string_view(bytes) : ""));
  }

  const Model& model_;
  TextOffsets& places_;
  Json tokens_ = Json::array(), logprobs_ = Json::array(), tops_ = Json::array();
  Json offsets_ = Json::array();
};

struct Echo {
  std::string text;
  Token first_token = 0;
  std::size_t frame = 0;  ///< The first tokens, which the tokenizer put before the text.
};

class CompletionWriter final : public ChoiceWriter {
 public:
  /// `echoes` has one for each prompt, or is empty.
  CompletionWriter(const Cursor& body, const Context& context, const Task& task,
                   std::vector<Echo> echoes)
      : ChoiceWriter(body, context, task.n, {"cmpl-", "text_completion", "text_completion"}),
        echoes_(std::move(echoes)),
        scored_(task.request.logprobs.has_value()),
        skips_special_(task.request.skip_special_tokens) {}

  void delta(int choice, const Delta& delta) override {
    send_chunk(choice, piece(choice, delta.text, delta.prompt_logprobs, delta.logprobs));
  }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {
        400, "context_length_exceeded",
        concat("This model's maximum context length is ", max, " tokens, however you requested ",
               prompt_tokens, " tokens in your prompt. Please reduce your prompt."),
        "prompt"};
  }

 private:
  Json whole_choice(int choice, const Reply& reply) override {
    return piece(choice, reply.text, reply.prompt_logprobs, reply.logprobs);
  }

  Json last_chunk(int choice) override { return piece(choice, "", {}, {}); }

  /// A choice's first piece starts with its echo.
  Json piece(int choice, std::string text, std::span<const ScoredToken> prompt_scores,
             std::span<const ScoredToken> scores) {
    const auto [entry, is_first] = offsets_.try_emplace(choice);
    TextOffsets& offsets = entry->second;
    ScoreTable table(model(), offsets);
    if (is_first && !echoes_.empty()) {
      const Echo& echo = echoes_[prompt_of(choice)];
      text.insert(0, echo.text);
      offsets = TextOffsets(echo.text);
      table.add_unscored(echo.first_token, echo.frame == 0);
      for (std::size_t i = 0; i < prompt_scores.size(); ++i)
        table.add(prompt_scores[i], i + 1 >= echo.frame);
      offsets.end_echo();
    }
    for (const ScoredToken& scored : scores)
      table.add(scored, !skips_special_ || !model().is_hidden(scored.token));
    Json members = Json::object({{"text", text}});
    members.add("logprobs", scored_ ? table.take() : Json());
    return members;
  }

  std::vector<Echo> echoes_;
  bool scored_;
  bool skips_special_;
  std::map<int, TextOffsets> offsets_;
};

}  // namespace

Task translate_completion(const Cursor& body, const Context& context) {
  Task task = read_settings(body, context);
  const std::string suffix = body["suffix"].text_or("");
  const bool echo = body["echo"].boolean_or(false);
  if (!suffix.empty() && echo) body["suffix"].refuse("cannot go with echo; leave one of them out");
  Request& request = task.request;
  const Cursor limit = either(body["max_tokens"], body["n_predict"]);
  request.max_tokens = limit ? read_limit(limit, 0)
                             : std::max(context.defaults.max_tokens.value_or(default_max_tokens),
                                        request.min_tokens);
  request.stop = read_stop(body["stop"]);
  request.logprobs = body["logprobs"].optional_int(0, ChoiceWriter::max_alternatives);
  request.score_prompt = echo && request.logprobs;
  const Cursor format = body["response_format"];
  request.response_format = read_format(body, format, format["json_schema"]);
  if (format.value().has_text_under("description"))
    pass_over(format, "description");  // There is no template to show it.
  const bool with_frame = body["add_special_tokens"].boolean_or(true);
  const std::vector<Token> frame = context.model.tokenize("", with_frame);
  task.n = body["n"].optional_int(1, ChoiceWriter::max_choices).value_or(1);

  std::vector<Echo> echoes;
  for (const Cursor& field : texts_or_tokens(body["prompt"])) {
    Preparation::pause();
    const bool is_text = field.is_string();
    Prompt prompt = !suffix.empty() ? read_infill(body["suffix"], {field.text(), suffix}, context)
                    : is_text       ? Prompt{context.model.tokenize(field.text(), with_frame)}
                                    : Prompt{read_tokens(field, context.model)};
    if (prompt.tokens.empty()) field.refuse("is empty; give at least one token");
    if (echo) {
      const std::size_t before = std::ranges::mismatch(frame, prompt.tokens).in1 - frame.begin();
      echoes.push_back(
          {is_text ? field.text() : replace_invalid(context.model.detokenize(prompt.tokens)),
           prompt.tokens.front(), is_text ? before : 0});
      const std::size_t scored = request.score_prompt ? prompt.tokens.size() : 0;
      task.echo_bytes += task.n * (4 * echoes.back().text.size() + scored * task.token_bytes());
    }
    Preparation::charge(sizeof(Prompt) + 2 * sizeof(Token) * prompt.tokens.size());
    task.prompts.push_back(std::move(prompt));
  }
  task.writer = std::make_unique<CompletionWriter>(body, context, task, std::move(echoes));
  return task;
}

}  // namespace weir::server
