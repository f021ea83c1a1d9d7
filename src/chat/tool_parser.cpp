#include "chat/tool_parser.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/ascii.h"
#include "chat/tags.h"
#include "json/parse.h"

namespace weir::chat {
namespace {

using Kind = ToolParser::Event::Kind;

constexpr std::string_view function_close = "</function>";

/// No name, and no run of blanks between tags, is longer. This keeps looking ahead linear.
constexpr std::size_t longest_run = 256;

constexpr int max_stray_tags = 8;

/// A placeholder in an explanation, such as "..." or "tool name", is not one.
bool is_tool_name(std::string_view name) {
  const auto is_word = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter >= 0x80;
  };
  const auto is_part = [&](char letter) {
    return is_word(letter) || std::string_view("-.:/").find(letter) != std::string_view::npos;
  };
  return !name.empty() && is_word(name.front()) && std::ranges::all_of(name, is_part);
}

std::string escaped(std::string_view text) {
  std::string out;
  json::escape(out, text);
  return out;
}

}  // namespace

/// Looks ahead in the buffer. Where more text could change an answer, it sets `starved_`, and the
/// step must then act on none of its answers.
class ToolParser::Scan {
 public:
  Scan(ToolParser& parser, std::size_t from) : parser_(&parser), at_(from) {}

  std::size_t position() const { return at_; }

  bool word(std::string_view text) {
    if (rest().starts_with(text)) {
      at_ += text.size();
      return true;
    }
    if (text.starts_with(rest())) starve();
    return false;
  }

  Scan& spaces() {
    const std::string_view near = rest().substr(0, longest_run);
    at_ += near.size() - trim_left(near).size();
    return *this;
  }

  bool at_end() {
    if (rest().empty()) starve();
    return rest().empty();
  }

  /// The name between `opening` and `closing`, on one line.
  std::optional<std::string_view> name(std::string_view opening, char closing) {
    Scan in = *this;
    if (!in.word(opening)) return std::nullopt;
    const std::string_view near = in.rest().substr(0, longest_run);
    const std::size_t end = near.find_first_of(std::string{closing, '\n'});
    if (end == near.npos && near.size() < longest_run) starve();
    if (end == near.npos || near[end] != closing) return std::nullopt;
    at_ = in.at_ + end + 1;
    return near.substr(0, end);
  }

  std::optional<std::string_view> parameter() { return name("<parameter=", '>'); }

  /// Takes </tool_call>, and the closing tags that models invent before it.
  bool call_end() {
    Scan in = *this;
    for (int strays = 0; !in.spaces().word(call_close); ++strays) {
      const auto tag = in.name("</", '>');
      if (!tag || tag == "parameter" || strays == max_stray_tags) return false;
    }
    at_ = in.at_;
    return true;
  }

  /// Whether what follows is what may come between two parameters.
  bool goes_on_with_call() const {
    Scan in = *this;
    return in.spaces().parameter() || in.word(function_close) || in.call_end();
  }

  bool is_at_object() const {
    Scan in = *this;
    return in.spaces().word("{") && (in.spaces().word("\"") || in.word("'") || in.word("}"));
  }

  /// The NAME of <function=NAME>, if arguments or the call's end follow.
  std::optional<std::string_view> xml_header() {
    auto tool = name("<function=", '>');
    if (!tool || !(goes_on_with_call() || is_at_object())) return std::nullopt;
    const bool is_quoted = tool->size() > 2 && tool->starts_with('"') && tool->ends_with('"');
    return is_quoted ? tool->substr(1, tool->size() - 2) : trim(*tool);
  }

  /// The NAME of {"name": NAME, "arguments": {, of which it leaves the last brace.
  std::optional<std::string_view> json_header() {
    const auto token = [&](std::string_view text) { return spaces().word(text); };
    if (!token("{")) return std::nullopt;
    if (token(R"("type")") && !(token(":") && token(R"("function")") && token(",")))
      return std::nullopt;
    if (!token(R"("name")") || !token(":")) return std::nullopt;
    const auto tool = spaces().name("\"", '"');
    const bool fits =
        tool && token(",") && (token(R"("arguments")") || token(R"("parameters")")) && token(":");
    return fits && Scan(spaces()).word("{") ? tool : std::nullopt;
  }

 private:
  std::string_view rest() const { return std::string_view(parser_->buffer_).substr(at_); }
  void starve() { parser_->starved_ |= !parser_->ended_; }

  ToolParser* parser_;
  std::size_t at_;
};

ToolParser::ToolParser(std::span<const std::string> tools) : tools_(tools.begin(), tools.end()) {}

ToolParser::Events ToolParser::feed(std::string_view text) {
  if (tools_.empty()) {
    emit(Kind::text, text);
  } else {
    buffer_ += text;
    while (step()) continue;
    starved_ = false;
    buffer_.erase(0, start_);
    at_ -= std::exchange(start_, 0);
  }
  return std::exchange(events_, {});
}

ToolParser::Events ToolParser::finish(bool cut_off) {
  ended_ = !cut_off;
  events_ = feed({});
  at_ = buffer_.size();
  if (state_ == State::closing) {
    emit(Kind::source, buffer_);
  } else {
    give_up();
  }
  buffer_.clear();
  start_ = at_ = 0;
  state_ = State::text;
  ended_ = false;
  prose_ = {};
  call_ = {};
  return std::exchange(events_, {});
}

bool ToolParser::step() {
  switch (state_) {
    case State::text: return read_text();
    case State::opening: return read_opening();
    case State::parameters: return read_parameter();
    case State::value: return read_value();
    case State::json: return read_json();
    case State::closing: return read_closing();
  }
  return false;
}

bool ToolParser::read_text() {
  if (!prose_.has_begun) return read_bare_call();
  for (; (at_ = buffer_.find('<', at_)) != buffer_.npos; ++at_) {
    pass_text();
    if (opens_call(at_) || starved_) break;
  }
  at_ = std::min(at_, buffer_.size());
  pass_text();
  if (starved_ || at_ == buffer_.size()) return false;
  if (buffer_.compare(at_, call_open.size(), call_open) == 0) at_ += call_open.size();
  state_ = State::opening;
  return true;
}

bool ToolParser::opens_call(std::size_t at) {
  const bool may_lack_tag = reads_untagged_ && prose_.line.empty() && !prose_.in_fence;
  return scan(at).word(call_open) || (may_lack_tag && offered(scan(at).xml_header()));
}

void ToolParser::pass_text() {
  const auto text = std::string_view(buffer_).substr(start_, at_ - start_);
  for (const char letter : text) {
    if (letter == '\n') {
      prose_.line.clear();
    } else if (prose_.line.size() < 3) {
      prose_.line += letter;
      prose_.in_fence ^= prose_.line == "```";
    }
  }
  emit(Kind::text, text);
  start_ = at_;
}

/// Llama puts a semicolon between two.
bool ToolParser::read_bare_call() {
  Scan in = scan(at_).spaces();
  if (reads_untagged_) in.word(";");
  const bool is_call = reads_untagged_ && offered(Scan(in).json_header());
  if (starved_) return false;
  if (is_call) {
    at_ = in.position();
    state_ = State::opening;
  }
  prose_.has_begun = !is_call;
  return true;
}

bool ToolParser::read_opening() {
  const Scan first = scan(at_).spaces();
  Scan xml = first;
  Scan json = first;
  const auto plausible = [&](auto name) {
    return name && (offered(name) || is_tool_name(*name)) ? name : std::nullopt;
  };
  const auto xml_name = plausible(xml.xml_header());
  const auto json_name = plausible(json.json_header());
  const bool is_object = (xml_name ? xml : first).is_at_object();
  if (starved_) return false;

  if (xml_name && !is_object) {
    begin_call(*xml_name);
    at_ = xml.position();
    emit(Kind::arguments, "{");
    state_ = State::parameters;
  } else if (is_object) {
    // After a header the arguments can stream. Any other object is read whole.
    if (xml_name || json_name) begin_call(xml_name ? *xml_name : *json_name);
    at_ = (xml_name ? xml.spaces() : json_name ? json : first).position();
    call_.closer = xml_name ? function_close : "}";
    state_ = State::json;
  } else {
    give_up();
  }
  return true;
}

bool ToolParser::read_parameter() {
  Scan in = scan(at_).spaces();
  const auto key = in.parameter();
  if (key) in.word("\n");
  const bool closed = !key && (in.word(function_close) || Scan(in).call_end());
  const bool ended = !key && !closed && in.at_end();
  if (starved_) return false;

  const auto has_required = [&] {
    const auto required = call_.tool->required();
    return std::all_of(required.begin(), required.end(),
                       [&](const std::string& name) { return call_.parameters.contains(name); });
  };
  if (key) {
    emit(Kind::arguments, (call_.parameters.empty() ? "\"" : ", \"") + escaped(*key) + "\": ");
    call_.parameters.emplace(*key);
    call_.types = call_.tool->types(*key);
    at_ = in.position();
    state_ = State::value;
  } else if (closed || (ended && has_required())) {
    at_ = in.position();
    emit(Kind::arguments, "}");
    end_call();
  } else {
    give_up();
  }
  return true;
}

bool ToolParser::read_value() {
  const std::size_t from = at_;
  std::optional<std::size_t> end;
  for (; (at_ = buffer_.find_first_of("\n<", at_)) != buffer_.npos; ++at_) {
    end = value_end(at_);
    if (end || starved_) break;
  }
  at_ = std::min(at_, buffer_.size());
  add_to_value(std::string_view(buffer_).substr(from, at_ - from));
  if (starved_ || !end) return false;
  close_value();
  at_ = *end;
  state_ = State::parameters;
  return true;
}

/// If the value ends at `at`, where the call goes on. Values are not escaped, so a tag ends one
/// only if what follows it fits too.
std::optional<std::size_t> ToolParser::value_end(std::size_t at) {
  Scan in = scan(at);
  const bool starts_line = in.word("\n");
  if (in.word("</parameter>")) {
    const bool fits = in.goes_on_with_call() || Scan(in).spaces().at_end();
    return fits ? std::optional(in.position()) : std::nullopt;
  }
  // The model has left out the value's closing tag, if this is the next parameter or the call's
  // end.
  bool fits = false;
  if (in.word(function_close)) {
    fits = in.call_end() || in.spaces().at_end();
  } else if (starts_line && in.word(call_close)) {
    fits = in.spaces().word(call_open) || in.at_end();
  } else if (const auto key = starts_line ? in.parameter() : std::nullopt) {
    fits = call_.tool->declares(*key) && !call_.parameters.contains(*key);
  }
  return fits ? std::optional(at) : std::nullopt;
}

void ToolParser::add_to_value(std::string_view text) {
  if (call_.streams_string) return emit(Kind::arguments, escaped(text));
  call_.held += text;
  call_.streams_string = call_.types.must_be_string(call_.held);
  if (call_.streams_string) emit(Kind::arguments, '"' + escaped(std::exchange(call_.held, {})));
}

void ToolParser::close_value() {
  if (std::exchange(call_.streams_string, false)) return emit(Kind::arguments, "\"");
  const std::string value = std::exchange(call_.held, {});
  const auto json = call_.types.convert(value);
  emit(Kind::arguments, json ? *json : '"' + escaped(value) + '"');
}

bool ToolParser::read_json() {
  const std::size_t known = call_.held.size();
  bool closed = false;
  for (; at_ < buffer_.size() && !closed; ++at_) {
    if (!call_.mender.in_string() && buffer_[at_] == '<') break;
    call_.mender.feed(buffer_[at_], call_.held);
    closed = call_.mender.open_braces() == 0;
  }
  if (call_.tool) emit(Kind::arguments, std::string_view(call_.held).substr(known));
  if (!closed && at_ == buffer_.size()) return false;
  close_json();
  return true;
}

void ToolParser::close_json() {
  const auto object = json::try_parse(call_.held);
  if (!object) return give_up();
  if (call_.tool) return end_call();

  const Json& name = (*object)["name"];
  const bool is_named = name.is_string() && (offered(name.text()) || is_tool_name(name.text()));
  Json arguments = (*object)[object->find("arguments") ? "arguments" : "parameters"];
  if (arguments.is_string()) arguments = json::try_parse(arguments.text()).value_or(false);
  if (arguments.is_null()) arguments = Json::object();
  if (!is_named || !arguments.is_object()) return give_up();
  begin_call(name.text());
  emit(Kind::arguments, arguments.dump(json::python_style));
  end_call();
}

/// What is left of a call that is complete. Any of it may be missing.
bool ToolParser::read_closing() {
  Scan in = scan(at_);
  if (Scan closer = in; !call_.closer.empty() && closer.spaces().word(call_.closer)) in = closer;
  const bool closed = in.call_end();
  const bool another_function = !closed && offered(Scan(in).spaces().xml_header());
  if (starved_) return false;

  at_ = (another_function ? in.spaces() : in).position();
  emit(Kind::source, std::string_view(buffer_).substr(start_, at_ - start_));
  start_ = at_;
  state_ = another_function ? State::opening : State::text;
  call_ = {};
  return true;
}

ToolParser::Scan ToolParser::scan(std::size_t from) { return {*this, from}; }

const ToolSchema* ToolParser::offered(std::optional<std::string_view> name) const {
  if (!name || name->empty()) return nullptr;
  const auto tool = std::ranges::find(tools_, *name, &ToolSchema::name);
  return tool == tools_.end() ? nullptr : &*tool;
}

void ToolParser::begin_call(std::string_view name) {
  const ToolSchema* known = offered(name);
  call_.tool = known ? *known : ToolSchema::unknown(name);
  emit(Kind::begin, name);
}

void ToolParser::end_call() {
  events_.push_back({Kind::end});
  state_ = State::closing;
}

/// What has been read is no call.
void ToolParser::give_up() {
  emit(call_.tool ? Kind::abandon : Kind::text,
       std::string_view(buffer_).substr(start_, at_ - start_));
  start_ = at_;
  state_ = State::text;
  prose_.has_begun = true;
  call_ = {};
}

void ToolParser::emit(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (events_.empty() || events_.back().kind != kind) events_.push_back({kind});
  events_.back().text += text;
}

}  // namespace weir::chat
