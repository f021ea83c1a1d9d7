#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/history.h"
#include "cli/interrupt.h"

struct editline;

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
  std::optional<std::string> read_line();

  InterruptGuard& interrupts_;
  std::optional<History> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  bool was_quoted_ = false;
  const char* prompt_ = "";
};

}  // namespace weir::cli
