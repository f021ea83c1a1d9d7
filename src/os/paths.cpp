#include "os/paths.h"

#include <cstdlib>

#include "base/error.h"
#include "os/process.h"

namespace weir {

std::filesystem::path home_folder() {
  if (std::filesystem::path home = system::user_folder(); !home.empty()) return home;
  fail(ErrorKind::resources, "there is no home folder; set HOME");
}

std::string expand_home(std::string_view path) {
  if (!path.starts_with('~') || *std::filesystem::path(path).begin() != "~")
    return std::string(path);
  return concat(home_folder().string(), path.substr(1));
}

std::filesystem::path cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (!chosen || *chosen == '\0') return home_folder() / ".cache";
  return std::filesystem::absolute(expand_home(chosen));
}

std::string_view last_name(std::string_view path) {
  const std::string separators = {'/', std::filesystem::path::preferred_separator};
  return path.substr(path.find_last_of(separators) + 1);
}

bool is_hidden(std::string_view path) { return last_name(path).starts_with('.'); }

}  // namespace weir
