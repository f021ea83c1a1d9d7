#include "checkpoint/safetensors.h"

#include <algorithm>

#include "checkpoint/damage.h"
#include "checkpoint/json.h"

namespace weir::checkpoint {
namespace {

constexpr std::uint64_t largest_header = 32 << 20;
constexpr std::int64_t largest_size = std::int64_t{1} << 50;

// 0 for a type that Weir never reads, which is harmless in a tensor that the model does not use.
int element_bytes(std::string_view type) {
  if (type == "F32" || type == "I32" || type == "U32") return 4;
  if (type == "BF16" || type == "F16") return 2;
  if (type == "U8" || type == "I8" || type == "F8_E4M3") return 1;
  return 0;
}

std::string read_header(const File& file) {
  const std::string name = name_of(file.path());
  refuse_placeholder(file.path(), file.read(0, std::min<std::uint64_t>(file.size(), 64)));
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length < 2 || length > largest_header) {
    damaged(name, " is not a safetensors file: it claims a header of ", length, " bytes");
  }
  if (length > file.size() - sizeof length) damaged(name, " is cut off inside its header");
  return file.read(sizeof length, length);
}

struct Extent {
  std::int64_t begin;
  std::int64_t end;
  std::string_view tensor;
};

}  // namespace

std::string describe(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += concat(text.empty() ? "" : ", ", size);
  return concat('[', text, ']');
}

void read_safetensors(const std::filesystem::path& path, StoredTensors& tensors) {
  const auto file = std::make_shared<const File>(path);
  const std::string text = read_header(*file);
  const Json header = Json::parse(text, path);
  const Location data{file, 8 + text.size()};

  std::vector<Extent> extents;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    const auto refuse = [&](const auto&... parts) {
      damaged("tensor ", quote(name), " in ", name_of(path), parts...);
    };
    const Json entry = header[name];
    const std::vector<Json> offsets = entry["data_offsets"].items();
    if (offsets.size() != 2) refuse(" does not have two offsets");
    const std::int64_t begin = offsets[0].integer(0, largest_size);
    const std::int64_t end = offsets[1].integer(begin, largest_size);
    if (data.offset + end > file->size()) {
      refuse(" ends at byte ", data.offset + end, ", but the file is cut off at ", file->size());
    }

    StoredTensor tensor{entry["dtype"].string(), {}, data + begin};
    std::int64_t bytes = element_bytes(tensor.type);
    for (const Json& size : entry["shape"].items()) {
      tensor.shape.push_back(size.integer(0, largest_size));
      if (tensor.shape.size() > 8 || __builtin_mul_overflow(bytes, tensor.shape.back(), &bytes)) {
        refuse(" has an impossible shape");
      }
    }
    if (element_bytes(tensor.type) != 0 && bytes != end - begin) {
      refuse(" has ", end - begin, " bytes, but ", tensor.type, ' ', describe(tensor.shape),
             " needs ", bytes);
    }
    const auto [place, is_new] = tensors.emplace(name, std::move(tensor));
    if (!is_new) refuse(" is also in ", name_of(place->second.start.file->path()));
    if (begin < end) extents.push_back({begin, end, place->first});
  }

  // Tensors that shared bytes could make a small file ask for any amount of memory.
  std::ranges::sort(extents, {}, &Extent::begin);
  for (std::size_t i = 1; i < extents.size(); ++i) {
    if (extents[i].begin < extents[i - 1].end) {
      damaged("tensors ", quote(extents[i - 1].tensor), " and ", quote(extents[i].tensor),
              " overlap in ", name_of(path));
    }
  }
}

}  // namespace weir::checkpoint
