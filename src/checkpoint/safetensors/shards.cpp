#include "checkpoint/safetensors/shards.h"

#include <algorithm>
#include <set>

#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "checkpoint/json_file.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> indexed_shards(const fs::path& folder) {
  std::set<fs::path> shards;
  const Cursor index = read_optional_json(folder / "model.safetensors.index.json")["weight_map"];
  for (const Cursor& tensor : index.members()) {
    const fs::path shard = tensor.text();
    if (shard != shard.filename()) {
      damaged("the index names ", quote(shard.string()), ", which is outside the model's folder");
    }
    shards.insert(folder / shard);
  }
  return shards;
}

// Converters often leave their source's index behind, so model.safetensors overrules one that does
// not name it.
std::set<fs::path> main_files(const fs::path& folder, const fs::path& named, ModelFiles& files) {
  const fs::path single = folder / (named.empty() ? "model.safetensors" : named.filename());
  std::set<fs::path> shards = indexed_shards(folder);
  if (files.has(single) && !shards.contains(single)) return {single};
  if (shards.empty()) {
    if (is_there(folder / "pytorch_model.bin") ||
        is_there(folder / "pytorch_model.bin.index.json")) {
      unsupported("PyTorch's .bin files, so save the model as safetensors");
    }
    damaged(quote(folder.string()), " has neither model.safetensors nor an index of shards");
  }
  std::erase_if(shards, [&](const fs::path& shard) {
    if (files.has(shard) || !is_side_shard(shard.string())) return false;
    files.note("the index names ", name_of(shard), ", which is missing, so that part is left out");
    return true;
  });
  return shards;
}

}  // namespace

StoredTensors read_tensors(const fs::path& folder, const fs::path& named, ModelFiles& files) {
  const std::set<fs::path> main = main_files(folder, named, files);
  StoredTensors tensors;
  for (const fs::path& path : main) tensors.add_file(files.open(path));
  // A file that stands alone under a name of its own is not the one that the side shards go with.
  if (!named.empty() && main.size() == 1 && named.filename() != "model.safetensors") return tensors;
  for (const fs::path& path : files.list(folder)) {
    if (!is_side_shard(path.string()) || main.contains(path)) continue;
    try {
      StoredTensors side;
      side.add_file(files.open(path));
      tensors.by_name.merge(side.by_name);  // A name that the main files have stays theirs.
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::bad_model) throw;
      files.note(name_of(path), " is left out: ", error.what());
    }
  }
  return tensors;
}

}  // namespace weir::checkpoint
