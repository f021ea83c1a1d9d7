#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/error.h"
#include "charset/decode.h"
#include "os/descriptor.h"

namespace weir::tools {

inline constexpr std::size_t max_row_bytes = 16 << 20;

/// A user's file of any size, as UTF-8 with line feeds. Bytes that are not text are refused.
class TextFile {
 public:
  explicit TextFile(std::filesystem::path path);

  /// Some more of it. Empty only at the end.
  std::string read();
  /// In place of that. It has no line feed.
  std::optional<std::string> read_line();

  /// Throws, with the file's name before the parts.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::invalid_argument, quote(path_.string()), parts...);
  }

 private:
  std::filesystem::path path_;
  Descriptor file_;
  charset::Decoder decoder_;
  std::uint64_t lines_ = 0;
  bool after_return_ = false;
  bool has_ended_ = false;
  std::string buffer_;
  std::size_t taken_ = 0;  ///< Of that.
};

}  // namespace weir::tools
