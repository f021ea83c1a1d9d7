#include "chat/reply_reader.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/stop_strings.h"
#include "chat/tags.h"
#include "chat/tool_parser.h"

namespace weir::chat {
namespace {

/// A call with no opening tag would escape a grammar that the tag starts.
bool reads_untagged(const Request& request) {
  using enum ToolChoice::Kind;
  if (request.prompt.calls == Prompt::Calls::bare) return request.tool_choice.kind != none;
  return request.prompt.calls == Prompt::Calls::tagged && request.tool_choice.kind == automatic &&
         request.strict_tools.empty() && request.response_format.kind == ResponseFormat::Kind::text;
}

/// Holds the blanks at the end of a stream back, so that they can be dropped if a tag follows.
class Margin {
 public:
  /// What can be passed on. With `trim_start`, the stream's leading blanks are dropped, but
  /// for the indentation of a new line.
  std::string feed(std::string_view text, bool trim_start) {
    const std::string_view solid = trim_right(text);
    std::string out;
    if (!solid.empty()) {
      out = take_blanks().append(solid);
      if (!started_ && trim_start) {
        const std::size_t first = out.find_first_not_of(blanks), feed = out.rfind('\n', first);
        out.erase(0, feed == out.npos ? first : feed + 1);
      }
      started_ = true;
    }
    blanks_ += text.substr(solid.size());
    return out;
  }

  std::string take_blanks() { return std::exchange(blanks_, {}); }
  bool started() const { return started_; }

 private:
  std::string blanks_;
  bool started_ = false;
};

}  // namespace

/// Tokens become characters, the parser takes the calls out of those, and the rest is reasoning or
/// goes past the stop strings into the answer.
class ReplyReader::State {
 public:
  State(text::Tokenizer tokenizer, const Request& request)
      : tokenizer_(std::move(tokenizer)),
        think_(find_think_tokens(tokenizer_)),
        parser_(request.prompt.tools),
        stops_(request.stop),
        has_tools_(!request.prompt.tools.empty()),
        strict_calls_(request.prompt.calls == Prompt::Calls::strict),
        reads_untagged_(reads_untagged(request)),
        has_format_(request.response_format.kind != ResponseFormat::Kind::text),
        blanks_decide_(request.prompt.opening == Prompt::Opening::answer),
        skips_special_(request.skip_special_tokens),
        tokens_until_armed_(request.min_tokens) {
    using enum Prompt::Opening;
    if (think_ && request.prompt.opening == reasoning) phase_ = Phase::reasoning;
    if (think_ && (request.prompt.opening == maybe_reasoning || blanks_decide_))
      phase_ = Phase::undecided;
  }

  bool read(Token token, Delta& delta) {
    if (tokens_until_armed_ > 0) --tokens_until_armed_;
    if (!stop_string() && !read_think_tag(token, delta) && is_shown(token)) {
      const std::string_view bytes = tokenizer_.bytes(token);
      if (phase_ == Phase::undecided && (blanks_decide_ || !trim(bytes).empty()))
        phase_ = Phase::answer;
      parse(decoder_.feed(bytes), bytes == call_open, delta);
      ends_in_blank_ = trim_right(bytes).size() < bytes.size();
    }
    return stop_string().has_value();
  }

  FinishReason finish(FinishReason reason, Delta& delta) {
    const bool cut_off = reason != FinishReason::stop;
    end_section(cut_off, delta);
    if (cut_off) retract_calls(delta);
    for (ToolCall& call : std::exchange(considered_, {})) {
      call_ = std::move(call);
      announce_call(delta);
      complete_call(delta);
    }
    if (!ends_on_tag_) pass_to_answer(answer_.take_blanks(), delta);
    stops_.flush(delta.text);
    if (stop_string()) return FinishReason::stop;
    return cut_off || calls_.empty() ? reason : FinishReason::tool_calls;
  }

  const std::optional<std::string>& stop_string() const { return stops_.matched(); }
  bool may_cut_newest() const {
    return !stops_.empty() && !in_reasoning() && (stops_.holds_back() || ends_in_blank_);
  }
  const std::vector<ToolCall>& calls() const { return calls_; }
  bool in_reasoning() const { return phase_ == Phase::reasoning; }
  bool in_call() const { return parser_.in_call(); }
  bool considers_call() const { return !considered_.empty(); }

 private:
  enum class Phase { undecided, reasoning, answer };

  /// Returns false if the token is no think tag, or is one that is merely mentioned.
  bool read_think_tag(Token token, Delta& delta) {
    if (!think_ || phase_ == Phase::answer) return false;
    if (token == think_->open && !reasoning_.started() && !in_call()) {
      phase_ = Phase::reasoning;
    } else if (token == think_->close) {
      end_section(false, delta);
      phase_ = Phase::answer;
    } else {
      return false;
    }
    ends_on_tag_ = true;
    return true;
  }

  bool is_shown(Token token) const {
    if (!skips_special_ || !is_hidden(tokenizer_, token) || in_call()) return true;
    const std::string_view spelling = tokenizer_.bytes(token);
    const bool may_stop = tokens_until_armed_ == 0 && !in_reasoning();
    return (has_tools_ && spelling == call_open) || (may_stop && stops_.has(spelling));
  }

  void parse(std::string_view text, bool is_call_token, Delta& delta) {
    if (has_format_ && answer_.started() && !in_call()) {  // A document holds no calls.
      route(parser_.finish(false), delta);
      return write(text, delta);
    }
    parser_.read_untagged(reads_untagged_ && !in_reasoning());
    if (!strict_calls_) return route(parser_.feed(text), delta);
    if (in_call() || (is_call_token && begins_line_ && !in_reasoning())) {
      route(parser_.feed(text), delta);
      if (!in_call()) route(parser_.finish(false), delta);
    } else if (!text.empty()) {
      write(text, delta);
    }
    if (!text.empty()) begins_line_ = text.ends_with('\n') || text == call_close;
  }

  void end_section(bool cut_off, Delta& delta) {
    parse(decoder_.flush(), false, delta);
    begins_line_ = true;
    ToolParser::Events events = parser_.finish(cut_off);
    // A call that the limit cuts off has been streamed, and its markup is no part of the answer.
    if (cut_off && streams_call_) events.clear();
    route(events, delta);
  }

  void route(const ToolParser::Events& events, Delta& delta) {
    using Kind = ToolParser::Event::Kind;
    for (const auto& [kind, text] : events) {
      if (stop_string()) return;
      switch (kind) {
        case Kind::text: write(text, delta); break;
        case Kind::begin: begin_call(text, delta); break;
        case Kind::arguments: add_arguments(text, delta); break;
        case Kind::end: end_call(delta); break;
        case Kind::source:
          if (in_reasoning()) considered_text_ += text;
          break;
        case Kind::abandon: streams_call_ = false; write(text, delta);
      }
    }
  }

  void write(std::string_view text, Delta& delta) {
    if (!trim(text).empty()) retract_calls(delta);
    if (in_reasoning() && considers_call()) {
      considered_text_ += text;
      return;
    }
    if (in_reasoning()) {
      delta.reasoning += reasoning_.feed(text, true);
      return;
    }
    pass_to_answer(answer_.feed(text, ends_on_tag_), delta);
    if (!trim(text).empty()) ends_on_tag_ = false;
    // With no tag to come, blanks need not wait.
    if (!has_tools_ && !ends_on_tag_ && phase_ == Phase::answer) {
      pass_to_answer(answer_.take_blanks(), delta);
    }
  }

  void pass_to_answer(std::string_view text, Delta& delta) {
    stops_.feed(text, tokens_until_armed_ == 0, delta.text);
  }

  /// The model has gone on, so the reasoning's calls were only part of its thoughts.
  void retract_calls(Delta& delta) {
    considered_.clear();
    delta.reasoning += reasoning_.feed(std::exchange(considered_text_, {}), true);
  }

  void begin_call(const std::string& name, Delta& delta) {
    call_ = {.name = name};
    if (in_reasoning()) return;
    retract_calls(delta);
    announce_call(delta);
  }

  void announce_call(Delta& delta) {
    stops_.flush(delta.text);
    delta.tool_calls.push_back({announced_++, call_.name, call_.arguments});
    streams_call_ = true;
  }

  ToolCallDelta& current_piece(Delta& delta) const {
    auto& pieces = delta.tool_calls;
    if (pieces.empty() || pieces.back().index != announced_ - 1) pieces.push_back({announced_ - 1});
    return pieces.back();
  }

  void add_arguments(std::string_view text, Delta& delta) {
    call_.arguments += text;
    if (streams_call_) current_piece(delta).arguments += text;
  }

  void end_call(Delta& delta) {
    if (in_reasoning()) return considered_.push_back(std::exchange(call_, {}));
    answer_.take_blanks();
    complete_call(delta);
  }

  void complete_call(Delta& delta) {
    ends_on_tag_ = true;
    current_piece(delta).complete = true;
    streams_call_ = false;
    calls_.push_back(std::exchange(call_, {}));
  }

  text::Tokenizer tokenizer_;
  std::optional<ThinkTokens> think_;
  Utf8Decoder decoder_;
  ToolParser parser_;
  Margin reasoning_;
  Margin answer_;
  StopStrings stops_;
  bool has_tools_;
  bool strict_calls_;
  bool reads_untagged_;
  bool has_format_;
  bool blanks_decide_;  ///< Thinking is off, so only the very first token can open a block.
  bool begins_line_ = true;
  bool ends_in_blank_ = false;
  bool skips_special_;
  int tokens_until_armed_;
  Phase phase_ = Phase::answer;
  bool ends_on_tag_ = false;  ///< The answer has had nothing but blanks since a tag or a call.

  ToolCall call_;
  bool streams_call_ = false;
  int announced_ = 0;
  std::vector<ToolCall> calls_;
  /// The calls that the reasoning ends with, and their text. They count if nothing follows.
  std::vector<ToolCall> considered_;
  std::string considered_text_;
};

ReplyReader::ReplyReader(text::Tokenizer tokenizer, const Request& request)
    : state_(std::make_unique<State>(std::move(tokenizer), request)) {}

ReplyReader::~ReplyReader() = default;
ReplyReader::ReplyReader(ReplyReader&&) noexcept = default;
ReplyReader& ReplyReader::operator=(ReplyReader&&) noexcept = default;

bool ReplyReader::read(Token token, Delta& delta) { return state_->read(token, delta); }

FinishReason ReplyReader::finish(FinishReason reason, Delta& delta) {
  return state_->finish(reason, delta);
}

const std::optional<std::string>& ReplyReader::stop_string() const { return state_->stop_string(); }
bool ReplyReader::may_cut_newest() const { return state_->may_cut_newest(); }
const std::vector<ToolCall>& ReplyReader::tool_calls() const { return state_->calls(); }
bool ReplyReader::in_reasoning() const { return state_->in_reasoning(); }
bool ReplyReader::in_tool_call() const { return state_->in_call(); }
bool ReplyReader::considers_call() const { return state_->considers_call(); }

}  // namespace weir::chat
