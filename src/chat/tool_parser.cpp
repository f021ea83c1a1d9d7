#include "chat/tool_parser.h"

#include <algorithm>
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

  /// Whether what follows is what may come between two parameters.
  bool goes_on_with_call() const {
    Scan in = *this;
    return in.spaces().parameter() || in.word(function_close) || in.word(call_close);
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
  if (state_ != State::closing) give_up();
  buffer_.clear();
  start_ = at_ = 0;
  state_ = State::text;
  ended_ = false;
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
  for (; (at_ = buffer_.find('<', at_)) != buffer_.npos; ++at_) {
    if (scan(at_).word(call_open) || starved_) break;
  }
  at_ = std::min(at_, buffer_.size());
  emit(Kind::text, std::string_view(buffer_).substr(start_, at_ - start_));
  start_ = at_;
  if (starved_ || at_ == buffer_.size()) return false;
  at_ += call_open.size();
  state_ = State::opening;
  return true;
}

bool ToolParser::read_opening() {
  Scan xml = scan(at_).spaces();
  Scan json = xml;
  Scan object = xml;
  const ToolSchema* xml_tool = xml_header(xml);
  const ToolSchema* json_tool = json_header(json);
  const bool is_object = object.word("{") && object.spaces().word("\"");
  if (starved_) return false;

  if (xml_tool) {
    at_ = xml.position();
    begin_call(*xml_tool);
    emit(Kind::arguments, "{");
    state_ = State::parameters;
  } else if (is_object) {
    // With the usual header the arguments can stream. Any other object is read whole.
    at_ = json_tool ? json.position() : scan(at_).spaces().position();
    if (json_tool) begin_call(*json_tool);
    call_.is_json = true;
    state_ = State::json;
  } else {
    give_up();
  }
  return true;
}

const ToolSchema* ToolParser::xml_header(Scan& in) const {
  const ToolSchema* tool = tool_named(in.name("<function=", '>'));
  return tool && in.goes_on_with_call() ? tool : nullptr;
}

/// Leaves `in` at the brace that opens the arguments.
const ToolSchema* ToolParser::json_header(Scan& in) const {
  const auto key = [&](std::string_view before, std::string_view name) {
    return in.spaces().word(before) && in.spaces().word(name) && in.spaces().word(":");
  };
  if (!key("{", "\"name\"")) return nullptr;
  const ToolSchema* tool = tool_named(in.spaces().name("\"", '"'));
  return tool && key(",", "\"arguments\"") && Scan(in.spaces()).word("{") ? tool : nullptr;
}

bool ToolParser::read_parameter() {
  Scan in = scan(at_).spaces();
  const auto key = in.parameter();
  if (key) in.word("\n");
  const bool closed = !key && (in.word(function_close) || Scan(in).word(call_close));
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
    fits = in.spaces().word(call_close) || in.at_end();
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
    const char byte = buffer_[at_];
    if (!call_.in_string && byte == '<') break;
    // Models leave line breaks in strings unescaped.
    const bool needs_escape = call_.in_string && static_cast<unsigned char>(byte) < ' ';
    call_.held += needs_escape ? escaped({&byte, 1}) : std::string(1, byte);
    if (std::exchange(call_.after_backslash, false)) continue;
    call_.after_backslash = call_.in_string && byte == '\\';
    call_.in_string ^= byte == '"';
    if (call_.in_string) continue;
    call_.depth += (byte == '{') - (byte == '}');
    closed = call_.depth == 0;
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
  const ToolSchema* tool = name.is_string() ? tool_named(name.text()) : nullptr;
  Json arguments = (*object)[object->find("arguments") ? "arguments" : "parameters"];
  if (arguments.is_string()) arguments = json::try_parse(arguments.text()).value_or(false);
  if (arguments.is_null()) arguments = Json::object();
  if (!tool || !arguments.is_object()) return give_up();
  begin_call(*tool);
  emit(Kind::arguments, arguments.dump(json::python_style));
  end_call();
}

/// What is left of a call that is complete. Any of it may be missing.
bool ToolParser::read_closing() {
  Scan in = scan(at_);
  Scan brace = in;
  if (call_.is_json && brace.spaces().word("}")) in = brace;
  Scan tag = in;
  const bool closed = tag.spaces().word(call_close);
  Scan header = tag;
  const bool another_function = !closed && xml_header(header);
  if (starved_) return false;

  start_ = at_ = (closed || another_function ? tag : in).position();
  state_ = another_function ? State::opening : State::text;
  call_ = {};
  return true;
}

ToolParser::Scan ToolParser::scan(std::size_t from) { return {*this, from}; }

const ToolSchema* ToolParser::tool_named(std::optional<std::string_view> name) const {
  if (!name || name->empty()) return nullptr;
  const auto tool = std::find_if(tools_.begin(), tools_.end(),
                                 [&](const ToolSchema& known) { return known.name() == *name; });
  return tool == tools_.end() ? nullptr : &*tool;
}

void ToolParser::begin_call(const ToolSchema& tool) {
  call_.tool = &tool;
  emit(Kind::begin, tool.name());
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
  call_ = {};
}

void ToolParser::emit(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (events_.empty() || events_.back().kind != kind) events_.push_back({kind});
  events_.back().text += text;
}

}  // namespace weir::chat
