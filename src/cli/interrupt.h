#pragma once

#include <csignal>

#include "weir/engine.h"

namespace weir::cli {

/// While one lives, Ctrl-C does not end the process. Only one may live at a time.
class InterruptGuard {
 public:
  InterruptGuard();
  ~InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;

  /// Whether Ctrl-C was pressed since the last call.
  bool take();

  /// Waits for the reply. Ctrl-C cancels it, as does a press that has not been taken yet.
  Reply wait(const Generation& generation);

 private:
  struct sigaction previous_ {};
};

/// Ends the process as Ctrl-C would have, so that a calling script stops too.
[[noreturn]] void die_of_interrupt();

}  // namespace weir::cli
