#include "checkpoint/safetensors/container.h"

#include <algorithm>

#include "checkpoint/damage.h"
#include "checkpoint/safetensors/header.h"

namespace weir::checkpoint {
namespace {

constexpr std::uint64_t largest_header = 32 << 20;

// 0 for a type that Weir never reads, which is harmless in a tensor that the model does not use.
int element_bytes(std::string_view type) {
  if (type == "I64") return 8;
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

}  // namespace

void StoredTensors::add_file(const std::shared_ptr<const File>& file) {
  const std::filesystem::path& path = file->path();
  const std::string text = read_header(*file);
  const Location data{file, 8 + text.size()};

  std::vector<Extent> extents;
  parse_header(text, path, [&](HeaderEntry entry) {
    const auto refuse = [&](const auto&... parts) {
      damaged("tensor ", quote(entry.name), " in ", name_of(path), parts...);
    };
    if (entry.offsets.size() != 2 || entry.offsets[0] > entry.offsets[1]) {
      refuse(" has the 'data_offsets' ", describe(entry.offsets));
    }
    const std::int64_t begin = entry.offsets[0];
    const std::int64_t end = entry.offsets[1];
    std::int64_t bytes = element_bytes(entry.type);
    for (const std::int64_t size : entry.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) refuse(" has an impossible 'shape'");
    }
    if (element_bytes(entry.type) != 0 && bytes != end - begin) {
      refuse(" has ", end - begin, " bytes, but ", entry.type, ' ', describe(entry.shape),
             " needs ", bytes);
    }
    const auto [place, is_new] = by_name.try_emplace(entry.name);
    if (!is_new) refuse(" is also in ", name_of(place->second.start.file->path()));
    place->second = {std::move(entry.name), std::move(entry.type), std::move(entry.shape),
                     data + begin};
    extents.push_back({data.offset + begin, data.offset + end, place->first});
  });
  check_extents(std::move(extents), *file);
}

const StoredTensor* StoredTensors::find(const std::string& name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : &found->second;
}

const StoredTensor& StoredTensors::at(const std::string& name) const {
  const StoredTensor* tensor = find(name);
  if (!tensor) damaged("tensor ", quote(name), " is missing");
  return *tensor;
}

void StoredTensor::refuse_type() const {
  unsupported("the type ", quote(type), " of tensor ", quote(name));
}

void StoredTensor::refuse_shape(std::string_view wanted) const {
  damaged("tensor ", quote(name), " has the shape ", describe(shape),
          ", but config.json calls for ", wanted);
}

const StoredTensor& StoredTensor::of_type(std::string_view wanted) const {
  if (type != wanted) refuse_type();
  return *this;
}

const StoredTensor& StoredTensor::of_shape(const Shape& wanted) const {
  if (shape != wanted) refuse_shape(describe(wanted));
  return *this;
}

FloatType StoredTensor::float_type() const {
  if (type == "F32") return FloatType::f32;
  if (type == "F16") return FloatType::f16;
  if (type == "BF16") return FloatType::bf16;
  refuse_type();
}

Source StoredTensor::floats(int rows, int columns, std::uint64_t index) const {
  return float_matrix(start + index * rows * columns * bytes_of(float_type()), float_type(), rows,
                      columns);
}

}  // namespace weir::checkpoint
