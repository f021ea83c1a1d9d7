#include "os/terminal.h"

#include <thread>

#include "os/descriptor.h"
#include "os/windows/win32.h"

namespace weir::system {

bool is_terminal(int descriptor) {
  const HANDLE handle = win32::handle_of(descriptor);
  DWORD mode = 0;
  return ::GetFileType(handle) == FILE_TYPE_CHAR && ::GetConsoleMode(handle, &mode);
}

bool takes_escape_codes(int descriptor) {
  const HANDLE console = win32::handle_of(descriptor);
  DWORD mode = 0;
  return ::GetConsoleMode(console, &mode) &&
         ::SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

int terminal_width(int descriptor) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleScreenBufferInfo(win32::handle_of(descriptor), &screen)) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

// A pipe cannot be waited for. The look at one fails at its end, as it does for a file.
bool await_input(std::chrono::milliseconds patience) {
  const HANDLE input = win32::handle_of(standard_input);
  if (is_terminal(standard_input))
    return ::WaitForSingleObject(input, patience.count()) != WAIT_TIMEOUT;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (DWORD ready = 0; ::PeekNamedPipe(input, nullptr, 0, nullptr, &ready, nullptr) && !ready;) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace weir::system
