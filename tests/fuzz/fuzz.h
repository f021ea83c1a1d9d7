// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "weir/error.h"

namespace weir::fuzz {

/// Counts the inputs that got past every check, and prints that at exit. A target whose seeds do
/// not is fuzzing only its first refusal.
inline void accept() {
  static struct Count {
    ~Count() { std::fprintf(stderr, "accepted %ld\n", inputs); }
    long inputs = 0;
  } count;
  ++count.inputs;
}

/// In a handler. The only fit way to fail is one line, of the kind that blames the input.
inline void require_refusal(const Error& error, ErrorKind kind) {
  const std::string_view message = error.what();
  if (error.kind() != kind || message.find('\n') != message.npos) throw;
}

/// Takes what comes before the separator, and the separator, off the input.
inline std::string_view take(std::string_view& input, char separator = '\0') {
  const std::string_view piece = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(piece.size() + 1, input.size()));
  return piece;
}

/// Paths are in the working folder, which should be a scratch one.
inline void write(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::remove(path);  // Cheaper than truncating, which some file systems flush.
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace weir::fuzz
