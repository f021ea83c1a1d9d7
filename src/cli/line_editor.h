#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/interrupt.h"

struct editline;
struct history;

namespace weir::cli {

/// Reads messages from the terminal, with editing, and a history that only the user can read.
class LineEditor {
 public:
  explicit LineEditor(InterruptGuard& interrupts);

  /// The next message, or nothing at the end of input. A paste, or lines that end in a backslash,
  /// make one message. Ctrl-C drops what was typed, and gives an empty one.
  std::optional<std::string> read();

 private:
  std::optional<std::string> read_line();
  void remember(const std::string& message);

  InterruptGuard& interrupts_;
  std::filesystem::path history_file_;  ///< Empty if none can be kept.
  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  const char* prompt_ = "";
};

}  // namespace weir::cli
