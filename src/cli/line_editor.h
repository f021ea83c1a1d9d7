#pragma once

#include <optional>
#include <string>

#include "cli/interrupt.h"
#include "os/line_reader.h"

namespace weir::cli {

/// Reads messages from the terminal, with editing and a history.
class LineEditor {
 public:
  explicit LineEditor(InterruptGuard& interrupts);

  /// The next message, or nothing at the end of input. A paste, lines that end in a backslash,
  /// or lines between triple quotes make one message. Ctrl-C drops what was typed, and gives an
  /// empty one.
  std::optional<std::string> read();

  /// Whether that one began with triple quotes.
  bool was_quoted() const { return was_quoted_; }

 private:
  InterruptGuard& interrupts_;
  system::LineReader reader_;
  bool was_quoted_ = false;
};

}  // namespace weir::cli
