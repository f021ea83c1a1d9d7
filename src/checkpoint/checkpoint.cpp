#include "checkpoint/checkpoint.h"

#include "checkpoint/damage.h"
#include "checkpoint/folder.h"

namespace weir::checkpoint {

namespace fs = std::filesystem;

std::unique_ptr<Checkpoint> open(const fs::path& path) try {
  if (!fs::exists(path)) {
    fail(ErrorKind::bad_model, quote(path.native()), " does not exist; check the path");
  }
  if (fs::is_directory(path)) return open_folder(path, {});
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.extension() == ".safetensors") return open_folder(folder, path);
  if (path.extension() == ".json") return open_folder(folder, {});
  fail(ErrorKind::bad_model, name_of(path),
       " is not a model's file; name the model's folder or its safetensors file");
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::bad_model, "cannot open ", quote(error.path1().native()), ": ",
       error.code().message(), "; check the path");
}

}  // namespace weir::checkpoint
