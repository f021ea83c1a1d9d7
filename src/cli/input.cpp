#include "cli/input.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "charset/decode.h"
#include "cli/console.h"
#include "os/descriptor.h"
#include "os/terminal.h"

namespace weir::cli {

namespace {

std::string read_all(int descriptor, std::string_view name) {
  constexpr std::size_t max = 256 << 20;
  std::string bytes;
  for (std::string block(1 << 16, '\0');;) {
    const auto got = read_up_to(descriptor, std::as_writable_bytes(std::span(block)));
    if (!got) fail(ErrorKind::resources, "cannot read ", name, ": ", std::strerror(errno));
    bytes.append(block, 0, *got);
    if (bytes.size() > max) {
      fail(ErrorKind::resources, name, " holds more than ", format_bytes(max),
           "; send a part of it");
    }
    if (*got < block.size()) return bytes;
  }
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

bool input_is_terminal() { return system::is_terminal(standard_input); }

std::string read_input() {
  // A parent that leaves a pipe open would otherwise make this look like a hang.
  if (!system::await_input(std::chrono::seconds(3))) {
    notice("waiting for standard input to end; add </dev/null if there is none");
  }
  return read_all(standard_input, "standard input");
}

std::string read_document(const std::string& path) {
  if (path == "-") return with_line_feeds(decode_text(read_input()));
  const Descriptor file(path, opening::read);
  if (!file) {
    const char* cause = std::strerror(errno);
    fail(ErrorKind::resources, "cannot open ", quote(path), ": ", cause, "; check the path");
  }
  return with_line_feeds(decode_text(read_all(file.get(), quote(path))));
}

std::string decode_text(const std::string& bytes) {
  charset::Decoded input = charset::decode(bytes);
  if (!input.is_exact) {
    notice(
        concat("the input is not all ", input.encoding, "; the bytes that are not became U+FFFD"));
  }
  if (std::erase(input.text, '\0') > 0) notice("the input holds NUL bytes, which were left out");
  return std::move(input.text);
}

std::string decode_message(const std::string& bytes) {
  std::string message = with_line_feeds(decode_text(bytes));
  message.erase(message.find_last_not_of('\n') + 1);
  return message;
}

std::string read_small_text(std::string_view option, const std::string& path) {
  constexpr std::size_t most = 2 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(most + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file && !file.eof()) {
    const char* cause = std::strerror(errno);
    fail(ErrorKind::invalid_argument, option, ": cannot read ", quote(path), ": ", cause);
  }
  text.resize(file.gcount());
  if (text.size() > most) {
    fail(ErrorKind::invalid_argument, option, ": ", quote(path), " is larger than ",
         format_bytes(most), "; is it the right file?");
  }
  return decode_text(text);
}

}  // namespace weir::cli
