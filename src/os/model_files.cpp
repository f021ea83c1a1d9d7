#include "os/model_files.h"

namespace weir {

namespace fs = std::filesystem;

void ModelFiles::add_remote(std::shared_ptr<const File> file) {
  const fs::path path = file->path();
  remote_[path] = std::move(file);
}

bool ModelFiles::has(const fs::path& path) const {
  return remote_.contains(path) || is_there(path);
}

std::set<fs::path> ModelFiles::list(const fs::path& folder) const {
  std::error_code unreadable;
  std::set<fs::path> paths(fs::directory_iterator(folder, unreadable), {});
  for (const auto& [path, file] : remote_) {
    if (path.parent_path() == folder) paths.insert(path);
  }
  return paths;
}

std::shared_ptr<const File> ModelFiles::open(const fs::path& path) {
  if (const auto found = remote_.find(path); found != remote_.end()) return found->second;
  auto file = std::make_shared<const File>(path);
  opened_.push_back(file);
  return file;
}

void ModelFiles::check_unchanged() const {
  for (const std::weak_ptr<const File>& opened : opened_) {
    if (const auto file = opened.lock()) file->check_unchanged();
  }
}

}  // namespace weir
