#include "checkpoint/checkpoint.h"

#include "checkpoint/calibrated/reader.h"
#include "checkpoint/damage.h"
#include "checkpoint/gguf/model.h"
#include "checkpoint/safetensors/dflash.h"
#include "checkpoint/safetensors/folder.h"

namespace weir::checkpoint {

namespace fs = std::filesystem;

std::unique_ptr<Checkpoint> open(const fs::path& path, ModelFiles& files) try {
  if (!files.has(path)) {
    fail(ErrorKind::bad_model, quote(path.string()),
         " does not exist; check the path, or write a hub's model as OWNER/NAME");
  }
  if (fs::is_directory(path)) {
    if (calibrated::is_in(path)) return calibrated::open(path, files);
    const bool has_safetensors =
        files.has(path / "model.safetensors") || files.has(path / "model.safetensors.index.json");
    const fs::path file = has_safetensors ? fs::path() : gguf::find_in(path);
    return file.empty() ? open_folder(path, {}, files) : gguf::open(file, files);
  }
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.extension() != ".gguf" && calibrated::is_in(folder))
    return calibrated::open(folder, files);
  if (path.extension() == ".safetensors") return open_folder(folder, path, files);
  if (path.extension() == ".json") return open_folder(folder, {}, files);
  return gguf::open(path, files);
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::bad_model, "cannot open ", quote(error.path1().string()), ": ",
       error.code().message(), "; check the path");
}

std::optional<DraftHead> open_drafter(const fs::path& path, ModelFiles& files) {
  std::error_code ignored;  // What cannot be reached is for `open` to explain.
  if (fs::is_directory(path, ignored)) return open_dflash_folder(path, files);
  if (!files.has(path)) return std::nullopt;
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    return open_dflash_folder(path.has_parent_path() ? path.parent_path() : ".", files);
  }
  return gguf::open_drafter(path, files);
}

}  // namespace weir::checkpoint
