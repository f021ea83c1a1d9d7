#include "os/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace weir::system {

bool is_terminal(int descriptor) { return ::isatty(descriptor) != 0; }

bool takes_escape_codes(int descriptor) {
  const char* kind = std::getenv("TERM");
  return is_terminal(descriptor) && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_width(int descriptor) {
  winsize window{};
  ::ioctl(descriptor, TIOCGWINSZ, &window);
  return window.ws_col;
}

bool await_input(std::chrono::milliseconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&input, 1, static_cast<int>(patience.count())) != 0;
}

}  // namespace weir::system
