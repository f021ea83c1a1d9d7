#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer.h"
#include "weir/request.h"

namespace weir::chat {

/// Turns one reply's tokens into reasoning, answer and tool calls, as they are drawn.
///
/// What it yields is whole UTF-8, with U+FFFD for invalid bytes, and is never taken back: text that
/// may yet prove to be a stop string, a call or the space around a tag is held until that is known.
/// A think or call tag gives no text where it does its work.
class ReplyReader {
 public:
  /// It keeps no reference to the request.
  ReplyReader(text::Tokenizer tokenizer, const Request& request);
  ~ReplyReader();
  ReplyReader(ReplyReader&&) noexcept;
  ReplyReader& operator=(ReplyReader&&) noexcept;

  /// Takes any token but the one that ends the reply, and appends to the delta's `reasoning`,
  /// `text` and `tool_calls`. Returns true if a stop string has ended the answer.
  bool read(Token token, Delta& delta);

  /// Appends what was held back; call it once, last. `reason` is why the tokens ended, and the
  /// result is the reply's reason: `stop` becomes `tool_calls` if the model ended on its calls.
  FinishReason finish(FinishReason reason, Delta& delta);

  /// The stop string that ended the answer, if one did.
  const std::optional<std::string>& stop_string() const;

  /// Whether a stop string may yet take the newest token from the answer, or leave it as a blank at
  /// the end, which templates trim.
  bool may_cut_newest() const;

  /// The calls that are complete.
  const std::vector<ToolCall>& tool_calls() const;

  bool in_reasoning() const;    ///< A think block is open.
  bool in_tool_call() const;    ///< A call, or what may prove to be one, is open.
  bool considers_call() const;  ///< The reasoning ends with a call, which counts if the reply ends.

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weir::chat
