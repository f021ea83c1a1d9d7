// How this layer finds a fault in a file, and words its refusal.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "os/file.h"

namespace weir::checkpoint {

/// A file's name for a message. Its folder is left out, since a hub's is too long to read.
inline std::string name_of(const std::filesystem::path& path) {
  return quote(path.filename().string());
}

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(ErrorKind::bad_model, parts..., "; the model is damaged, so download or convert it again");
}

/// For a sound model that Weir would run wrongly.
template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(ErrorKind::bad_model, "Weir does not support ", parts...,
       "; docs/models.md lists what it loads");
}

[[noreturn]] inline void not_a_model(std::string_view what) {
  fail(ErrorKind::bad_model, "this is ", what,
       ", not a whole model; name the model that it was made for, and give this to --draft");
}

/// Throws if a file that begins with `start` is what a failed download leaves behind.
inline void refuse_placeholder(const std::filesystem::path& path, std::string_view start) {
  if (start.empty()) damaged(name_of(path), " is empty");
  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorKind::bad_model, name_of(path),
         " is a Git LFS pointer, not the file itself; run 'git lfs pull' in its folder");
  }
  std::string text;
  for (const char letter : start.substr(0, 64)) {
    if (!text.empty() || letter > ' ') text += static_cast<char>(letter | 0x20);
  }
  // Setting that bit lowers a letter's case, and leaves '<', '!' and ' ' alone.
  if (text.starts_with("<!doctype html") || text.starts_with("<html")) {
    fail(ErrorKind::bad_model, name_of(path),
         " is an HTML page, not a model's file; download it again from its direct link");
  }
}

}  // namespace weir::checkpoint
