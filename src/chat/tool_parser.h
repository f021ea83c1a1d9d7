#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_mender.h"
#include "chat/tool_schema.h"

namespace weir::chat {

/// Finds the tool calls in a stream of text, in either form:
///
///     <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>
///     <tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>
///
/// A call of a known tool may lack its opening tag: in XML at the start of a line, outside a code
/// fence, and in JSON at the start of the stream.
///
/// It decides nothing until it has seen all the text that the decision rests on, so the events,
/// once neighbours of a kind are joined, are the same however the stream is split.
class ToolParser {
 public:
  struct Event {
    enum class Kind {
      text,       ///< Text outside any call.
      begin,      ///< A call begins; the text is the tool's name.
      arguments,  ///< More of its arguments.
      end,        ///< It is complete, and its arguments are a valid JSON object.
      source,     ///< Follows `end`; the text is what the model wrote for the call.
      abandon,    ///< It will never be complete; the text is what the model wrote for it.
    };

    Kind kind;
    std::string text;

    bool operator==(const Event&) const = default;
  };
  using Events = std::vector<Event>;

  /// With no tools, everything is text.
  explicit ToolParser(std::span<const std::string> tools);

  /// `text` is whole UTF-8, and so is every event's.
  Events feed(std::string_view text);

  /// Ends the stream; another may follow. Closing tags are implied only if it was not `cut_off`.
  Events finish(bool cut_off);

  void read_untagged(bool reads) { reads_untagged_ = reads; }

  bool in_call() const { return state_ != State::text; }

 private:
  enum class State { text, opening, parameters, value, json, closing };
  class Scan;

  /// Each step takes what it can from the buffer, and returns false if it needs more.
  bool step();
  bool read_text();
  bool read_bare_call();
  bool read_opening();
  bool read_parameter();
  bool read_value();
  bool read_json();
  bool read_closing();

  Scan scan(std::size_t from);
  const ToolSchema* offered(std::optional<std::string_view> name) const;
  bool opens_call(std::size_t at);
  std::optional<std::size_t> value_end(std::size_t at);

  void add_to_value(std::string_view text);
  void close_value();
  void close_json();
  void pass_text();
  void begin_call(std::string_view name);
  void end_call();
  void give_up();
  void emit(Event::Kind kind, std::string_view text);

  std::vector<ToolSchema> tools_;
  Events events_;

  std::string buffer_;
  std::size_t start_ = 0;  ///< Where the call that is being read starts.
  std::size_t at_ = 0;     ///< What lies before this has been read.
  State state_ = State::text;
  bool ended_ = false;    ///< The model has ended the stream: no more will come.
  bool starved_ = false;  ///< A scan in this step met the end of the buffer.

  bool reads_untagged_ = true;

  /// What the stream's text has been so far.
  struct Prose {
    bool has_begun = false;
    bool in_fence = false;
    std::string line;  ///< The first bytes of its last line.
  } prose_;

  /// The call that is being read.
  struct Call {
    std::optional<ToolSchema> tool;  ///< Set once `begin` has been emitted.
    std::string_view closer;         ///< What may follow arguments in JSON.
    std::string held;  ///< The XML value whose type is not yet known, or the JSON so far.

    std::set<std::string, std::less<>> parameters;
    ParameterTypes types;
    bool streams_string = false;
    JsonMender mender;
  } call_;
};

}  // namespace weir::chat
