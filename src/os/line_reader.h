#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace weir::system {

/// Reads lines from the terminal, with editing and a history: libedit's, or the Windows console's.
class LineReader {
 public:
  using Notice = std::function<void(std::string_view)>;

  /// `screen` is the standard stream that shows what is typed.
  LineReader(int screen, const Notice& notice);
  ~LineReader();

  /// With no line end. A paste is a part of one line, whatever it holds. There is none at the end
  /// of input, or after Ctrl-C under an InterruptHandler.
  std::optional<std::string> read(const char* prompt);

  /// Adds a message to the history.
  void remember(const std::string& message);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace weir::system
