// The console edits a line itself, and keeps the history until its window is closed.

#include "os/line_reader.h"

#include <algorithm>
#include <array>

#include "os/descriptor.h"
#include "os/windows/win32.h"

namespace weir::system {
namespace {

/// Whether text came with the Enter that has just been read, as it does in a paste.
bool has_more_text(HANDLE console) {
  std::array<INPUT_RECORD, 64> events;
  DWORD count = 0;
  ::PeekConsoleInputW(console, events.data(), events.size(), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    const KEY_EVENT_RECORD& key = event.Event.KeyEvent;
    return event.EventType == KEY_EVENT && key.bKeyDown && key.uChar.UnicodeChar != 0;
  });
}

}  // namespace

struct LineReader::State {
  int screen;
};

LineReader::LineReader(int screen, const Notice& /*notice*/) : state_(new State{screen}) {}
LineReader::~LineReader() = default;

std::optional<std::string> LineReader::read(const char* prompt) {
  const HANDLE console = win32::handle_of(standard_input);
  const unsigned interrupts = win32::interrupts_handled;
  write_all(state_->screen, prompt);
  std::string text;
  do {
    const std::string line = win32::read_console_line(console);
    // Ctrl-C ends the read before its handler has run, and the caller will ask which it was.
    for (int waits = 0; line.empty() && win32::interrupts_handled == interrupts && waits < 100;
         ++waits) {
      ::Sleep(10);
    }
    if (line.empty() || line.starts_with('\x1A') || line.starts_with('\x04')) return std::nullopt;
    text += line;
  } while (has_more_text(console));
  text.pop_back();
  return text;
}

void LineReader::remember(const std::string& /*message*/) {}

}  // namespace weir::system
