#pragma once

#include <chrono>

namespace weir::system {

bool is_terminal(int descriptor);

/// Whether the descriptor is a terminal that understands escape codes.
bool takes_escape_codes(int descriptor);

/// In columns, or 0 if it is not known.
int terminal_width(int descriptor);

/// False if standard input has neither bytes nor its end to give within that time.
bool await_input(std::chrono::milliseconds patience);

}  // namespace weir::system
