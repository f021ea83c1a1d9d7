#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "os/line_reader.h"

struct history;

namespace weir::system {

/// The messages that were typed, in a file that only the user can read and that terminals share.
class History {
 public:
  explicit History(LineReader::Notice notice);

  /// For libedit's editor. It has the file's messages as of the start, and this terminal's since.
  struct history* get() const {
    return own_.get();
  }

  void add(const std::string& message);

 private:
  using List = std::unique_ptr<struct history, void (*)(struct history*)>;

  List load() const;
  bool append_to_file(const std::string& message) const;

  LineReader::Notice notice_;
  std::filesystem::path file_;  ///< Empty if none can be kept.
  List own_;
};

}  // namespace weir::system
