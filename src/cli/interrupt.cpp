#include "cli/interrupt.h"

#include <atomic>
#include <thread>

namespace weir::cli {
namespace {

std::atomic<bool> pressed;
std::atomic<const Generation*> watched;
std::atomic<int> handlers_running;

void on_interrupt() {
  ++handlers_running;
  pressed = true;
  if (const Generation* generation = watched) generation->cancel();
  --handlers_running;
}

struct Watch {
  explicit Watch(const Generation& generation) { watched = &generation; }

  // The handler may be on another thread, still holding the pointer.
  ~Watch() {
    watched = nullptr;
    while (handlers_running > 0) std::this_thread::yield();
  }
};

}  // namespace

InterruptGuard::InterruptGuard() : handler_(on_interrupt) {}

bool InterruptGuard::take() { return pressed.exchange(false); }

Reply InterruptGuard::wait(const Generation& generation) {
  const Watch watch(generation);
  if (pressed) generation.cancel();
  return generation.wait();
}

}  // namespace weir::cli
