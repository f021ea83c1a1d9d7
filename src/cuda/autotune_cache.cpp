#include "cuda/autotune_cache.h"

#include <fstream>

#include "base/error.h"

namespace weir::cuda {

AutotuneCache::AutotuneCache(std::filesystem::path file) : file_(std::move(file)) {
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  if (!std::ofstream(file_, std::ios::app)) {
    fail(ErrorKind::resources, "its timings cannot be kept in ", quote(file_.native()));
  }
}

bool AutotuneCache::ask(const std::string& question, const std::function<bool()>& find_out) {
  if (!answers_.contains(question)) read();
  if (!answers_.contains(question)) {
    // One write, which begins a line even if the last was cut short.
    const std::string line = concat('\n', question, find_out() ? ": yes" : ": no");
    std::ofstream(file_, std::ios::app) << line;
    read();
  }
  return answers_[question];
}

void AutotuneCache::read() {
  std::ifstream in(file_);
  for (std::string line; std::getline(in, line);) {
    if (line.ends_with('\r')) line.pop_back();
    const bool yes = line.ends_with(": yes");
    if (yes || line.ends_with(": no")) answers_.try_emplace(line.substr(0, line.rfind(':')), yes);
  }
}

}  // namespace weir::cuda
