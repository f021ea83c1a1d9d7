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

  /// The next message, or nothing at the end of input. A paste, or lines that end in a backslash,
  /// make one message. Ctrl-C drops what was typed, and gives an empty one.
  std::optional<std::string> read();

 private:
  std::optional<std::string> read_line();

  InterruptGuard& interrupts_;
  std::optional<History> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  const char* prompt_ = "";
};

}  // namespace weir::cli
