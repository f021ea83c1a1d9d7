#include "chat/constraints.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>

#include "base/utf8.h"
#include "chat/answer_grammar.h"
#include "chat/reply_reader.h"
#include "chat/tags.h"
#include "chat/thinking_watch.h"
#include "grammar/follower.h"

namespace weir::chat {

using grammar::Term;
using grammar::TokenMask;

struct Constraints::Parts {
  text::Tokenizer tokenizer;
  std::vector<Token> end_tokens;
  std::optional<Token> think_opens;
  std::optional<Token> call_opens;
  std::optional<Token> call_closes;
  CallStyle style;
  std::vector<Token> think_ending;  ///< What Weir writes to close the reasoning.
  /// [n]: the tokens but `call_opens` that spell the rest of <tool_call> after n of its bytes.
  std::array<std::vector<Token>, call_open.size()> call_spellers;

  bool ends(Token token) const { return std::ranges::count(end_tokens, token) > 0; }

  /// What a token is to a grammar. It is empty for one that no grammar allows.
  std::string_view symbols(Token token) const {
    if (token == call_opens) return style.opening();
    if (token == call_closes) return style.closing();
    const std::string_view bytes = tokenizer.bytes(token);
    const bool is_text = !tokenizer.is_control(token) && !ends(token) &&
                         bytes.find(opening_symbol) == bytes.npos &&
                         bytes.find(closing_symbol) == bytes.npos;
    return is_text ? bytes : std::string_view();
  }

  /// Made for the first request that has a grammar.
  std::shared_ptr<const grammar::TokenIndex> index() {
    std::call_once(indexed, [&] {
      std::vector<std::string_view> tokens(tokenizer.size());
      for (Token token = 0; token < tokenizer.size(); ++token) tokens[token] = symbols(token);
      token_index = std::make_shared<grammar::TokenIndex>(tokens);
    });
    return token_index;
  }

  std::once_flag indexed;
  std::shared_ptr<const grammar::TokenIndex> token_index;
};

namespace {

/// The answer is left half of a short reply, and this much of a long one.
constexpr int answer_room = 512;

/// Only what a reader needs in order to tell where the reasoning and the calls are.
Request outline(const Request& request) {
  const Prompt& prompt = request.prompt;
  return {.prompt = {.opening = prompt.opening, .tools = prompt.tools, .calls = prompt.calls},
          .response_format = {request.response_format.kind},
          .tool_choice = request.tool_choice,
          .strict_tools = request.strict_tools};
}

std::optional<int> thinking_budget(const Request& request, int max_tokens, int ending) {
  if (!request.thinking_budget) return std::nullopt;
  return std::min(*request.thinking_budget,
                  max_tokens - std::min(max_tokens / 2, answer_room) - ending);
}

class ReplyGuide final : public engine::Guide {
 public:
  ReplyGuide(std::shared_ptr<Constraints::Parts> model, const Request& request,
             const std::shared_ptr<const AnswerGrammar>& answer, int max_tokens)
      : model_(std::move(model)),
        reader_(model_->tokenizer, outline(request)),
        thinking_(thinking_budget(request, max_tokens, std::ssize(model_->think_ending)),
                  !request.ignore_eos),
        stop_tokens_(request.stop_tokens),
        after_reasoning_(answer->after_reasoning),
        calls_(answer->calls),
        governs_calls_(!request.prompt.tools.empty() &&
                       (request.tool_choice.kind == ToolChoice::Kind::none ||
                        answer->whole != Term::nothing || answer->calls != Term::nothing)),
        spells_calls_(answer->spells_calls),
        one_call_(!request.parallel_tool_calls),
        may_think_(request.prompt.opening == Prompt::Opening::maybe_reasoning),
        mask_((model_->tokenizer.size() + 63) / 64) {
    if (answer->whole != Term::nothing || answer->calls != Term::nothing) {
      follower_.emplace(std::shared_ptr<const grammar::Grammar>(answer, &answer->grammar),
                        model_->index());
    }
    if (answer->whole != Term::nothing) follower_->start(answer->whole);
  }

  bool is_ready() override {
    return !is_bound() || reader_.in_reasoning() || !forced_.empty() || follower_->try_mask();
  }

  void prepare() override { follower_->mask(); }

  std::span<const std::uint64_t> allowed() override {
    if (!closed_ && reader_.in_reasoning() && !reader_.in_tool_call()) {
      if (const auto cause = ends_early_ ? ReasoningClosed::ended : thinking_.verdict()) {
        if (const std::vector<Token> next = character_endings(); !next.empty()) return only(next);
        closed_ = cause;
        forced_ = model_->think_ending;
        owes_answer_ = true;
      }
    }
    if (!forced_.empty()) return only(forced_.first(1));
    if (is_bound() && !reader_.in_reasoning()) {
      follow_grammar();
    } else if (one_call_ && !reader_.tool_calls().empty()) {
      return only(model_->end_tokens);  // The call had no tag to start a grammar.
    } else if (is_bound() || governs_calls_ || owes_answer_) {
      leave_free();
    } else {
      return {};
    }
    if (owes_answer_) forbid(model_->end_tokens);
    const bool may_spell = reader_.in_tool_call() || (spells_calls_ && !reader_.in_reasoning());
    if (governs_calls_ && !may_spell) forbid(model_->call_spellers[tag_bytes_]);
    return mask_;
  }

  bool overrules_end(Token token) override {
    ends_early_ = reader_.in_reasoning() && !closed_ && !reader_.in_tool_call() &&
                  !reader_.considers_call() && std::ranges::count(stop_tokens_, token) == 0;
    return ends_early_;
  }

  void accept(Token token) override {
    if (forced_.empty()) owes_answer_ = false;
    if (!forced_.empty()) forced_ = forced_.subspan(1);
    may_think_ = false;
    if (model_->ends(token)) return;  // Under ignore_eos.
    const bool was_reasoning = reader_.in_reasoning();
    Delta ignored;
    reader_.read(token, ignored);
    note_tag(token);
    if (was_reasoning) {
      thinking_.read(token, model_->tokenizer.bytes(token));
      if (!reader_.in_reasoning() && is_bound()) follower_->start(after_reasoning_);
    } else if (!reader_.in_reasoning()) {
      if (!is_bound() && calls_ != Term::nothing && token == model_->call_opens) {
        follower_->start(calls_);
      }
      if (is_bound()) follower_->advance(model_->symbols(token));
    }
  }

  std::optional<ReasoningClosed> reasoning_closed() const override { return closed_; }

 private:
  /// Otherwise the answer is free so far.
  bool is_bound() const { return follower_ && follower_->has_started(); }

  void follow_grammar() {
    mask_ = follower_->mask();
    if (follower_->may_end()) {
      for (const Token token : model_->end_tokens) grammar::allow(mask_, token);
    }
    if (may_think_ && model_->think_opens) grammar::allow(mask_, *model_->think_opens);
  }

  /// Anything, but a call that would escape the grammar, or an end before the answer that is owed.
  void leave_free() {
    std::ranges::fill(mask_, ~std::uint64_t{0});
    if (is_bound()) forbid(model_->end_tokens);
    const bool may_call = calls_ != Term::nothing && !reader_.in_reasoning();
    if (governs_calls_ && !may_call && model_->call_opens)
      grammar::forbid(mask_, *model_->call_opens);
  }

  void note_tag(Token token) {
    if (model_->tokenizer.is_special(token)) return;  // The reader passes over it.
    for (const char byte : model_->tokenizer.bytes(token)) {
      tag_bytes_ =
          byte == call_open[tag_bytes_] ? (tag_bytes_ + 1) % call_open.size() : byte == '<';
    }
  }

  /// The one-byte tokens that go on with the reasoning's last character, if that is cut short.
  std::vector<Token> character_endings() const {
    const std::string& open = thinking_.open_character();
    std::vector<Token> tokens;
    for (int byte = 0x80; byte < 0xC0 && !open.empty(); ++byte) {
      const std::string next(1, static_cast<char>(byte));
      const auto token = model_->tokenizer.find(next);
      if (token && first_character(open + next).size > open.size()) {
        tokens.push_back(*token);
      }
    }
    return tokens;
  }

  std::span<const std::uint64_t> only(std::span<const Token> tokens) {
    std::ranges::fill(mask_, 0);
    for (const Token token : tokens) grammar::allow(mask_, token);
    return mask_;
  }

  void forbid(std::span<const Token> tokens) {
    for (const Token token : tokens) grammar::forbid(mask_, token);
  }

  const std::shared_ptr<Constraints::Parts> model_;
  ReplyReader reader_;
  ThinkingWatch thinking_;
  const std::vector<Token> stop_tokens_;
  std::optional<grammar::Follower> follower_;
  const Term after_reasoning_;
  const Term calls_;
  const bool governs_calls_;  ///< A call may begin only where a grammar takes it.
  const bool spells_calls_;
  const bool one_call_;

  bool may_think_;             ///< The next token may open the reasoning.
  std::size_t tag_bytes_ = 0;  ///< How much of <tool_call> the text ends with.
  bool ends_early_ = false;    ///< The model has tried to end its turn in the reasoning.
  std::optional<ReasoningClosed> closed_;
  bool owes_answer_ = false;  ///< Nothing has been written since Weir closed the reasoning.
  std::span<const Token> forced_;
  TokenMask mask_;
};

bool may_think(const Prompt& prompt) {
  return prompt.opening == Prompt::Opening::reasoning ||
         prompt.opening == Prompt::Opening::maybe_reasoning;
}

}  // namespace

Constraints::Constraints(text::Tokenizer tokenizer, CallForm form, std::vector<Token> end_tokens)
    : parts_(new Parts{std::move(tokenizer), std::move(end_tokens)}) {
  const text::Tokenizer& tokens = parts_->tokenizer;
  parts_->think_opens = tokens.find(think_open);
  parts_->call_opens = tokens.find(call_open);
  parts_->call_closes = tokens.find(call_close);
  parts_->think_ending = tokens.encode(concat('\n', think_close, "\n\n"));
  for (Token token = 0; token < tokens.size(); ++token) {
    const std::string_view bytes = tokens.bytes(token);
    if (token == parts_->call_opens || bytes.find('>') == bytes.npos) continue;
    for (std::size_t n = 0; n < call_open.size(); ++n) {
      if (concat(call_open.substr(0, n), bytes).find(call_open) != std::string::npos) {
        parts_->call_spellers[n].push_back(token);
      }
    }
  }
  const bool is_trained = form == CallForm::xml || form == CallForm::json;
  parts_->style = {form, is_trained && parts_->call_opens && parts_->call_closes};
}

std::shared_ptr<const AnswerGrammar> Constraints::compile(const Request& request) const {
  AnswerGrammar answer = answer_grammar(request, parts_->style);
  const bool is_free = answer.whole == Term::nothing && answer.calls == Term::nothing &&
                       request.tool_choice.kind != ToolChoice::Kind::none;
  if (is_free && !may_think(request.prompt) && !request.thinking_budget) return nullptr;
  return std::make_shared<AnswerGrammar>(std::move(answer));
}

std::unique_ptr<engine::Guide> Constraints::guide(
    const Request& request, const std::shared_ptr<const AnswerGrammar>& grammar,
    int max_tokens) const {
  return std::make_unique<ReplyGuide>(parts_, request, grammar, max_tokens);
}

}  // namespace weir::chat
