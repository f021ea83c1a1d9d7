#include "os/paths.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace weir {

std::filesystem::path home_folder() {
  if (const char* home = std::getenv("HOME"); home && *home != '\0') return home;
  if (const passwd* user = ::getpwuid(::getuid())) return user->pw_dir;
  fail(ErrorKind::resources, "there is no home folder; set HOME");
}

std::string expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return std::string(path);
  return concat(home_folder().native(), path.substr(1));
}

std::filesystem::path cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (!chosen || *chosen == '\0') return home_folder() / ".cache";
  return std::filesystem::absolute(expand_home(chosen));
}

bool is_hidden(std::string_view path) { return path.substr(path.rfind('/') + 1).starts_with('.'); }

}  // namespace weir
