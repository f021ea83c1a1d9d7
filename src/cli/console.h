// Results go to standard output, and all else to standard error. Any thread may call these.
#pragma once

#include <exception>
#include <string_view>

#include "weir/engine.h"
#include "weir/observer.h"

namespace weir::cli {

/// The reader of standard output has gone, as `head` does. The program ends without a word.
struct OutputClosed : std::exception {};

enum class Stream { output, error };

bool is_terminal(Stream stream);

/// Whether the stream is a terminal that understands escape codes.
bool takes_escape_codes(Stream stream);

/// Writes a result at once, as it is. Throws OutputClosed, or an Error if the disk is full.
void print(std::string_view bytes);

/// Set by --quiet, before any other thread starts. Progress, speeds and reasoning are then left out
/// of standard error too.
inline bool is_quiet = false;

enum class Style { plain, dim };

/// Writes text from a model or a file: unchanged to a pipe, made printable for a terminal.
/// Standard output throws as `print` does, and standard error never.
void print_text(Stream stream, std::string_view text, Style style = Style::plain);

/// One line on standard error, after the program's name.
void notice(std::string_view message);
/// The same for what is neither a warning nor an error, and so is not for the quiet.
void inform(std::string_view message);
void report(const std::exception& error);

/// A task whose progress is no count of bytes, however large.
inline constexpr std::string_view rows_task = "rows";

/// Shows the library's notices, and its progress as a bar if standard error is a terminal.
Observer console_observer();

/// Loads the weights under that observer, and prints the ready line.
Engine load_engine(const Model& model, const EngineOptions& options);

}  // namespace weir::cli
