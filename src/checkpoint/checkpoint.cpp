#include "checkpoint/checkpoint.h"

#include "checkpoint/calibrated/reader.h"
#include "checkpoint/damage.h"
#include "checkpoint/gguf/model.h"
#include "checkpoint/safetensors/dflash.h"
#include "checkpoint/safetensors/folder.h"

namespace weir::checkpoint {

namespace fs = std::filesystem;

std::unique_ptr<Checkpoint> open(const fs::path& path) try {
  if (!fs::exists(path) && !fs::is_symlink(path)) {
    fail(ErrorKind::bad_model, quote(path.native()),
         " does not exist; check the path, or write a hub's model as OWNER/NAME");
  }
  if (fs::is_directory(path)) {
    if (calibrated::is_in(path)) return calibrated::open(path);
    const bool has_safetensors =
        is_there(path / "model.safetensors") || is_there(path / "model.safetensors.index.json");
    const fs::path file = has_safetensors ? fs::path() : gguf::find_in(path);
    return file.empty() ? open_folder(path, {}) : gguf::open(file);
  }
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.extension() != ".gguf" && calibrated::is_in(folder)) return calibrated::open(folder);
  if (path.extension() == ".safetensors") return open_folder(folder, path);
  if (path.extension() == ".json") return open_folder(folder, {});
  return gguf::open(path);
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::bad_model, "cannot open ", quote(error.path1().native()), ": ",
       error.code().message(), "; check the path");
}

std::optional<Drafter> open_drafter(const fs::path& path) {
  std::error_code ignored;  // What cannot be reached is for `open` to explain.
  if (fs::is_directory(path, ignored)) return open_dflash_folder(path);
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    return open_dflash_folder(path.has_parent_path() ? path.parent_path() : ".");
  }
  return gguf::open_drafter(path);
}

}  // namespace weir::checkpoint
