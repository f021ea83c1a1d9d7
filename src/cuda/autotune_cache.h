#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace weir::cuda {

/// Answers that come from a clock, and decide a result's last bits. Each is found once and kept in
/// a file, so that every later run agrees. Of processes that share it, the first to answer wins.
class AutotuneCache {
 public:
  /// Throws an Error of kind `resources` if the file cannot be written.
  explicit AutotuneCache(std::filesystem::path file);

  /// `question` is one line. An answer that cannot be kept is no.
  bool ask(const std::string& question, const std::function<bool()>& find_out);

 private:
  void read();

  std::filesystem::path file_;
  std::map<std::string, bool> answers_;
};

}  // namespace weir::cuda
