#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/format.h"
#include "os/file.h"

namespace weir {

/// The weight files of a model. Those that are still on the hub are found and opened as if they
/// were on the disk, so one reader judges a model before its download and after.
///
/// One thread opens the model. After that, any may call the const methods.
class ModelFiles {
 public:
  void add_remote(std::shared_ptr<const File> file);

  bool has(const std::filesystem::path& path) const;
  /// What is in the folder, by name. One that cannot be listed holds nothing.
  std::set<std::filesystem::path> list(const std::filesystem::path& folder) const;
  std::shared_ptr<const File> open(const std::filesystem::path& path);

  /// Throws if a file that is still open has been overwritten.
  void check_unchanged() const;

  /// Records a sentence on something in the files that the user would not expect.
  template <class... Parts>
  void note(const Parts&... parts) {
    notices_.push_back(concat(parts...));
  }
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  std::map<std::filesystem::path, std::shared_ptr<const File>> remote_;
  std::vector<std::weak_ptr<const File>> opened_;
  std::vector<std::string> notices_;
};

}  // namespace weir
