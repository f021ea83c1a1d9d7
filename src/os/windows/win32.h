// Between Win32's ways and those of the rest of Weir.
#pragma once

#include <windows.h>

#include <atomic>
#include <string>
#include <string_view>

namespace weir::win32 {

/// Counts each Ctrl-C once an InterruptHandler has dealt with it.
inline std::atomic<unsigned> interrupts_handled;

HANDLE handle_of(int descriptor);

/// Sets errno to what the thread's last Win32 error means, and returns false.
bool set_errno();

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// What the console gives for one Enter, as UTF-8 with a line feed. It is empty after Ctrl-C.
std::string read_console_line(HANDLE console);

/// Gives all rights to this user, and none to others. What is made inside a folder inherits that.
SECURITY_ATTRIBUTES* owner_only();

bool is_own(HANDLE file);

}  // namespace weir::win32
