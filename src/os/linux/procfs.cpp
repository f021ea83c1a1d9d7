#include "os/linux/procfs.h"

#include <fstream>

#include "base/format.h"

namespace weir::system {

namespace fs = std::filesystem;

std::optional<std::int64_t> read_number(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  std::int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

// Version 2 has one hierarchy; version 1 has one for each controller.
std::vector<fs::path> cgroups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() &&
        concat(',', names, ',').find(concat(',', controller, ',')) == names.npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / names);
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace weir::system
