#include "cli/input.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/encoding.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/encoding.h"

namespace weir::cli {

namespace {

std::string read_all(int descriptor, std::string_view name) {
  constexpr std::size_t max = 256 << 20;
  pollfd input{.fd = descriptor, .events = POLLIN};
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const ssize_t got = ::read(descriptor, block.data(), block.size())) {
    if (got > 0) {
      bytes.append(block.data(), got);
    } else if (errno == EAGAIN) {
      ::poll(&input, 1, -1);
    } else if (errno != EINTR) {
      fail(ErrorKind::resources, "cannot read ", name, ": ", std::strerror(errno));
    }
    if (bytes.size() > max) {
      fail(ErrorKind::resources, name, " holds more than ", format_bytes(max),
           "; send a part of it");
    }
  }
  return bytes;
}

std::string with_line_feeds(std::string_view text) {
  std::string plain;
  char previous = '\0';
  for (const char letter : text) {
    if (letter != '\n' || previous != '\r') plain += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  return plain;
}

}  // namespace

bool input_is_terminal() { return ::isatty(STDIN_FILENO) != 0; }

std::string read_input() {
  constexpr int patience_ms = 3000;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  // A parent that leaves a pipe open would otherwise make this look like a hang.
  if (::poll(&input, 1, patience_ms) == 0) {
    notice("waiting for standard input to end; add </dev/null if there is none");
  }
  return read_all(STDIN_FILENO, "standard input");
}

std::string read_document(const std::string& path) {
  if (path == "-") return with_line_feeds(decode_text(read_input()));
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) {
    const char* cause = std::strerror(errno);
    fail(ErrorKind::resources, "cannot open ", quote(path), ": ", cause, "; check the path");
  }
  return with_line_feeds(decode_text(read_all(::fileno(file.get()), quote(path))));
}

std::string decode_text(const std::string& bytes) {
  const std::string decoded = decode_marked(bytes);
  std::string text = valid_utf8(decoded);
  if (text != decoded) notice("the input is not all UTF-8; the bytes that are not became U+FFFD");
  if (std::erase(text, '\0') > 0) notice("the input holds NUL bytes, which were left out");
  return text;
}

std::string decode_message(const std::string& bytes) {
  std::string message = with_line_feeds(decode_text(bytes));
  message.erase(message.find_last_not_of('\n') + 1);
  return message;
}

}  // namespace weir::cli
