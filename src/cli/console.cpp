#include "cli/console.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#include "base/error.h"
#include "base/utf8.h"
#include "os/descriptor.h"
#include "os/terminal.h"

namespace weir::cli {
namespace {

int descriptor(Stream stream) {
  return stream == Stream::output ? standard_output : standard_error;
}

/// Text that cannot drive a terminal. Line feeds and tabs stay, carriage returns go, and any other
/// control character becomes a picture of itself, such as ␛.
std::string printable(std::string_view bytes) {
  constexpr char32_t control_pictures = 0x2400;
  std::string text;
  while (!bytes.empty()) {
    auto [code, size, valid] = first_character(bytes);
    bytes.remove_prefix(size);
    if (code == '\r') continue;
    if (code < 0x20 && code != '\n' && code != '\t') code += control_pictures;
    append_character(text, code >= 0x7F && code < 0xA0 ? replacement_character : code);
  }
  return text;
}

std::string printable_line(std::string_view bytes) {
  std::string line = printable(bytes);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Standard error's last line, which holds a progress bar until something else needs it.
class StatusLine {
 public:
  void write(std::string_view bytes) {
    const std::scoped_lock held(mutex_);
    erase();
    write_all(standard_error, bytes);
  }

  void progress(std::string_view task, std::uint64_t done, std::uint64_t total) {
    const std::scoped_lock held(mutex_);
    const Clock::time_point now = Clock::now();
    if (task != task_) {  // A task that ends within one interval is never drawn.
      task_ = task;
      began_ = drawn_at_ = now;
      done_before_ = done;
    }
    if (done >= total) return erase();
    if (now - drawn_at_ < std::chrono::milliseconds(100)) return;
    drawn_at_ = now;
    is_drawn_ = true;
    write_all(standard_error, concat('\r', bar(done, total), "\x1B[K"));
  }

 private:
  using Clock = std::chrono::steady_clock;

  void erase() {
    if (is_drawn_) write_all(standard_error, "\r\x1B[K");
    is_drawn_ = false;
  }

  /// At the mean rate so far, once that means something.
  std::string time_left(std::uint64_t done, std::uint64_t total) const {
    const std::chrono::duration<double> spent = drawn_at_ - began_;
    if (spent.count() < 1 || done <= done_before_) return "";
    const auto left = std::llround(spent.count() * static_cast<double>(total - done) /
                                   static_cast<double>(done - done_before_));
    if (left < 3600) return fmt::format("{}:{:02} left, ", left / 60, left % 60);
    return fmt::format("{}:{:02}:{:02} left, ", left / 3600, left / 60 % 60, left % 60);
  }

  /// Narrower than the window, since a line that wraps cannot be redrawn.
  std::string bar(std::uint64_t done, std::uint64_t total) const {
    constexpr std::size_t cells = 20;
    const int columns = system::terminal_width(standard_error);
    const std::size_t width = (columns > 1 ? columns : 80) - 1;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const bool counts_bytes = total >= 1 << 20 && task_ != rows_task;
    const std::string sizes = concat(format_bytes(done), " of ", format_bytes(total), ", ");
    const std::string line =
        fmt::format("{:3}% [{:<{}}] {}{}{}", static_cast<int>(100 * share),
                    std::string(static_cast<std::size_t>(share * cells), '#'), cells,
                    counts_bytes ? sizes : "", time_left(done, total), printable_line(task_));
    return replace_invalid(line.substr(0, width));
  }

  std::mutex mutex_;
  std::string task_;
  Clock::time_point began_;
  std::uint64_t done_before_ = 0;
  Clock::time_point drawn_at_;
  bool is_drawn_ = false;
};

StatusLine status_line;

}  // namespace

bool is_terminal(Stream stream) { return system::is_terminal(descriptor(stream)); }

bool takes_escape_codes(Stream stream) { return system::takes_escape_codes(descriptor(stream)); }

void print(std::string_view bytes) {
  if (write_all(standard_output, bytes)) return;
  if (errno == EPIPE) throw OutputClosed();
  fail(ErrorKind::resources, "cannot write to standard output: ", std::strerror(errno),
       "; send it elsewhere");
}

void print_text(Stream stream, std::string_view text, Style style) {
  std::string shown = is_terminal(stream) ? printable(text) : std::string(text);
  // Each piece resets the style, so that no sudden end leaves the terminal dim.
  if (style == Style::dim && takes_escape_codes(stream) && variable("NO_COLOR").empty()) {
    shown = concat("\x1B[2m", shown, "\x1B[0m");
  }
  if (stream == Stream::output) return print(shown);
  status_line.write(shown);
}

void notice(std::string_view message) {
  status_line.write(concat("weir: ", printable_line(message), '\n'));
}

void inform(std::string_view message) {
  if (!is_quiet) notice(message);
}

void report(const std::exception& error) {
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  notice(concat("error: ", out_of_memory ? "out of memory; try --quant q4 or a smaller --context"
                                         : error.what()));
}

Observer console_observer() {
  if (is_quiet || !takes_escape_codes(Stream::error)) return {.notice = notice};
  return {.notice = notice, .progress = std::bind_front(&StatusLine::progress, &status_line)};
}

Engine load_engine(const Model& model, const EngineOptions& options) {
  Engine engine(model, options, console_observer());
  inform(ready_line(engine.info()));
  return engine;
}

}  // namespace weir::cli
