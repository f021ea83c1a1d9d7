#include "cli/input.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "cli/console.h"
#include "cli/encoding.h"

namespace weir::cli {

bool input_is_terminal() { return ::isatty(STDIN_FILENO) != 0; }

std::string read_input() {
  constexpr std::size_t most = 256 << 20;
  constexpr int patience_ms = 3000;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  // A parent that leaves a pipe open would otherwise make this look like a hang.
  if (::poll(&input, 1, patience_ms) == 0) {
    notice("waiting for standard input to end; add </dev/null if there is none");
  }

  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const ssize_t got = ::read(STDIN_FILENO, block.data(), block.size())) {
    if (got > 0) {
      bytes.append(block.data(), got);
    } else if (errno == EAGAIN) {
      ::poll(&input, 1, -1);
    } else if (errno != EINTR) {
      fail(ErrorKind::resources, "cannot read standard input: ", std::strerror(errno));
    }
    if (bytes.size() > most) {
      fail(ErrorKind::resources, "standard input holds more than ", format_bytes(most),
           "; send a part of it");
    }
  }
  return bytes;
}

std::string decode_text(const std::string& bytes) {
  const std::string decoded = decode_marked(bytes);
  std::string text = valid_utf8(decoded);
  if (text != decoded) notice("the input is not all UTF-8; the bytes that are not became U+FFFD");
  if (std::erase(text, '\0') > 0) notice("the input holds NUL bytes, which were left out");
  return text;
}

std::string decode_message(const std::string& bytes) {
  std::string message;
  char previous = '\0';
  for (const char letter : decode_text(bytes)) {
    if (letter != '\n' || previous != '\r') message += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  message.erase(message.find_last_not_of('\n') + 1);
  return message;
}

}  // namespace weir::cli
