#pragma once

#include "os/process.h"
#include "weir/engine.h"

namespace weir::cli {

/// While one lives, Ctrl-C does not end the process. Only one may live at a time.
class InterruptGuard {
 public:
  InterruptGuard();

  /// Whether Ctrl-C was pressed since the last call.
  bool take();

  /// Waits for the reply. Ctrl-C cancels it, as does a press that has not been taken yet.
  Reply wait(const Generation& generation);

 private:
  system::InterruptHandler handler_;
};

}  // namespace weir::cli
