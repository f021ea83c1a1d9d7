#include "cli/line_editor.h"

#include <string_view>

#include "base/ascii.h"
#include "base/format.h"
#include "cli/console.h"
#include "os/descriptor.h"

namespace weir::cli {
namespace {

constexpr const char* first_prompt = "> ";
constexpr std::string_view triple = R"(""")";

/// Triple quotes open a message, or the text after a command.
std::optional<std::size_t> find_opening(std::string_view message) {
  for (const std::string_view before : {"", "/system ", "/set system "}) {
    if (message.starts_with(concat(before, triple))) return before.size();
  }
  return std::nullopt;
}

/// With standard output in a file, the conversation is still typed on the terminal.
int screen() { return is_terminal(Stream::output) ? standard_output : standard_error; }

}  // namespace

LineEditor::LineEditor(InterruptGuard& interrupts)
    : interrupts_(interrupts), reader_(screen(), notice) {}

std::optional<std::string> LineEditor::read() {
  std::string message;
  for (const char* prompt = first_prompt;; prompt = "  ") {
    const std::optional<std::string> line = reader_.read(prompt);
    if (!line) {
      write_all(screen(), "\n");
      return interrupts_.take() ? std::optional<std::string>("") : std::nullopt;
    }
    message += *line;
    if (const auto open = find_opening(message)) {
      if (message.size() >= *open + 2 * triple.size() &&
          trim_right(message).substr(*open + triple.size()).ends_with(triple))
        break;
      // A line such as """Docs""" here, which closes its own quotes, is plain text.
      if (prompt == first_prompt && message.find(triple, *open + triple.size()) != message.npos)
        break;
      message += '\n';
      continue;
    }
    if (!line->ends_with('\\')) break;
    message.back() = '\n';
  }
  if (!message.empty() && !message.starts_with(' ')) reader_.remember(message);
  const auto open = find_opening(message);
  const std::string_view inside = open ? trim_right(message).substr(*open + triple.size()) : "";
  was_quoted_ = open == 0;
  if (!inside.ends_with(triple)) return message;
  std::string_view text = inside.substr(0, inside.size() - triple.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  return concat(message.substr(0, open.value_or(0)), text);
}

}  // namespace weir::cli
