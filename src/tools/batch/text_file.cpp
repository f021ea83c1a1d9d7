#include "tools/batch/text_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace weir::tools {

TextFile::TextFile(std::filesystem::path path)
    : path_(std::move(path)), file_(path_, opening::read | opening::no_wait) {
  if (!file_) refuse(" cannot be read: ", std::strerror(errno), "; check the path");
  if (!std::filesystem::is_regular_file(path_))
    refuse(" is not a file, and the rows are read twice; save them in one");
}

std::string TextFile::read() {
  std::string text;
  for (std::string bytes; text.empty() && !has_ended_;) {
    bytes.resize(1 << 16);
    const auto count = read_up_to(file_.get(), std::as_writable_bytes(std::span(bytes)));
    if (!count) refuse(" cannot be read: ", std::strerror(errno));
    has_ended_ = *count < bytes.size();
    bytes.resize(*count);
    const charset::Decoded piece = decoder_.decode(bytes, has_ended_);
    for (const char letter : piece.text) {
      if (letter != '\n' || !after_return_) text += letter == '\r' ? '\n' : letter;
      after_return_ = letter == '\r';
    }
    if (text.find('\0') != text.npos) {
      refuse(" is not text, or is UTF-16 with no byte-order mark; save it as CSV, in UTF-8");
    }
    const std::size_t sound = piece.is_exact ? text.size() : text.find("\uFFFD");
    lines_ += std::ranges::count(std::string_view(text).substr(0, sound), '\n');
    if (!piece.is_exact) {
      refuse(", line ", lines_ + 1, ", is not ", piece.encoding,
             "; save it in UTF-8, which a spreadsheet calls 'CSV UTF-8'");
    }
  }
  return text;
}

std::optional<std::string> TextFile::read_line() {
  std::size_t end = buffer_.find('\n', taken_);
  while (end == buffer_.npos) {
    buffer_.erase(0, std::exchange(taken_, 0));
    const std::size_t searched = buffer_.size();
    if (searched > max_row_bytes)
      refuse(", line ", lines_ + 1, ", is longer than ", format_bytes(max_row_bytes));
    const std::string more = read();
    if (more.empty() && buffer_.empty()) return std::nullopt;
    buffer_ += more.empty() ? "\n" : more;
    end = buffer_.find('\n', searched);
  }
  const std::size_t begin = std::exchange(taken_, end + 1);
  return buffer_.substr(begin, end - begin);
}

}  // namespace weir::tools
