#pragma once

#include <string>

namespace weir::cli {

bool input_is_terminal();

/// All of standard input, byte for byte.
std::string read_input();

/// A text file, or standard input for "-", as valid UTF-8 with plain line feeds.
std::string read_document(const std::string& path);

/// Bytes from a file or an argument as valid UTF-8, with a notice if any had to be replaced.
std::string decode_text(const std::string& bytes);

/// The same for a chat message, whose line ends become line feeds, with none at the end.
std::string decode_message(const std::string& bytes);

/// The text of a file that an option names, up to 2 MiB. It may be a pipe.
std::string read_small_text(std::string_view option, const std::string& path);

}  // namespace weir::cli
