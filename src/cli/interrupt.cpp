#include "cli/interrupt.h"

#include <atomic>
#include <cstdlib>
#include <thread>

namespace weir::cli {
namespace {

std::atomic<bool> pressed;
std::atomic<const Generation*> watched;
std::atomic<int> handlers_running;

void on_interrupt(int) {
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

InterruptGuard::InterruptGuard() {
  struct sigaction action {};  // With no SA_RESTART, the line editor's read returns.
  action.sa_handler = on_interrupt;
  ::sigaction(SIGINT, &action, &previous_);
}

InterruptGuard::~InterruptGuard() { ::sigaction(SIGINT, &previous_, nullptr); }

bool InterruptGuard::take() { return pressed.exchange(false); }

Reply InterruptGuard::wait(const Generation& generation) {
  const Watch watch(generation);
  if (pressed) generation.cancel();
  return generation.wait();
}

void die_of_interrupt() {
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
  std::_Exit(128 + SIGINT);
}

}  // namespace weir::cli
