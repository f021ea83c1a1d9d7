#include "checkpoint/gguf/container.h"

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"

namespace weir::checkpoint::gguf {
namespace {

namespace fs = std::filesystem;

// Far above any real file's: Qwen3.5's header, with its vocabulary, has 11 MB.
constexpr std::uint64_t largest_header = 64 << 20;
constexpr std::uint64_t max_entries = 1 << 16;
constexpr std::uint64_t max_elements = 1 << 21;
constexpr std::uint64_t largest_size = std::uint64_t{1} << 50;

enum ValueType : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  text,
  array,
  u64,
  i64,
  f64
};
constexpr int value_bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// Walks a header, whose length is not known until its end.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}

  std::string subject = "its first bytes";  // What is being read, for messages.

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    damaged(name_of(file_.path()), " has ", parts..., " in ", subject);
  }

  std::uint64_t position() const { return position_; }
  std::string since(std::uint64_t start) const { return bytes_.substr(start, position_ - start); }

  // Valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > file_.size() - position_)
      damaged(name_of(file_.path()), " is cut off in ", subject);
    if (count > largest_header - position_) refuse("an impossible length");
    if (position_ + count > bytes_.size()) {
      // The reads grow with the header, as each may be a request to the hub.
      const std::uint64_t ahead = std::max<std::uint64_t>(32 << 10, position_ / 2);
      const std::uint64_t end = std::min(position_ + count + ahead, file_.size());
      bytes_ += file_.read(bytes_.size(), end - bytes_.size());
    }
    position_ += count;
    return std::string_view(bytes_).substr(position_ - count, count);
  }

  template <class T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }

  std::uint64_t count(std::uint64_t max) {
    const auto value = get<std::uint64_t>();
    if (value > max) refuse("an impossible number, ", value, ',');
    return value;
  }

  std::string_view string() { return take(get<std::uint64_t>()); }

 private:
  const File& file_;
  std::string bytes_;
  std::uint64_t position_ = 0;
};

Field read_field(Cursor& in) {
  in.subject = "a field's name";
  Field field{.key = std::string(in.string()), .present = true, .count = 1};
  in.subject = "field " + quote(field.key);
  field.type = in.get<std::uint32_t>();
  if (field.type == array) {
    field.is_array = true;
    field.type = in.get<std::uint32_t>();
    field.count = in.count(max_elements);
  }
  if (field.type > f64 || field.type == array) in.refuse("a value of unknown type ", field.type);
  const std::uint64_t start = in.position();
  in.take(field.count * value_bytes[field.type]);
  for (std::uint64_t i = 0; field.type == text && i < field.count; ++i) in.string();
  field.bytes = in.since(start);
  return field;
}

// Returns the tensor's extent from the start of the data, whose place is not yet known.
Extent read_tensor(Cursor& in, Contents& contents) {
  in.subject = "a tensor's name";
  const std::string name(in.string());
  in.subject = "tensor " + quote(name);
  const auto [entry, is_new] = contents.tensors.try_emplace(name);
  if (!is_new) in.refuse("a repeated name");
  Tensor& tensor = entry->second;

  const auto rank = in.get<std::uint32_t>();
  if (rank < 1 || rank > 4) in.refuse(rank, " dimensions");
  std::uint64_t size = 1;
  for (std::uint32_t i = 0; i < rank; ++i) {
    const std::uint64_t length = in.count(largest_size);
    if (__builtin_mul_overflow(size, length, &size) || size > largest_size) {
      in.refuse("an impossible shape");
    }
    tensor.shape.insert(tensor.shape.begin(), static_cast<std::int64_t>(length));
  }
  const auto id = in.get<std::uint32_t>();
  tensor.type = find_type(id);
  if (!tensor.type) unsupported("GGUF type ", id, ", which tensor ", quote(name), " has");
  if (tensor.shape.back() % tensor.type->block_weights != 0) {
    in.refuse("rows that are not whole blocks of ", tensor.type->name());
  }
  const std::uint64_t begin = in.count(largest_size);
  return {begin, begin + size / tensor.type->block_weights * tensor.type->block_bytes,
          entry->first};
}

[[noreturn]] void expected(const Field& field, std::string_view kind) {
  if (!field) damaged("the GGUF file lacks ", quote(field.key));
  damaged("the GGUF field ", quote(field.key), " should be ", kind);
}

std::int64_t integer_at(const Field& field, std::size_t index, std::int64_t min, std::int64_t max) {
  const char* bytes = field.bytes.data() + index * value_bytes[field.type];
  std::int64_t value = 0;
  switch (field.type) {
    case boolean:
    case u8: value = load<std::uint8_t>(bytes); break;
    case i8: value = (load<std::uint8_t>(bytes) ^ 0x80) - 0x80; break;
    case u16: value = load<std::uint16_t>(bytes); break;
    case i16: value = load<std::int16_t>(bytes); break;
    case u32: value = load<std::uint32_t>(bytes); break;
    case i32: value = load<std::int32_t>(bytes); break;
    case u64: value = std::min<std::uint64_t>(load<std::uint64_t>(bytes), INT64_MAX); break;
    case i64: value = load<std::int64_t>(bytes); break;
    default: expected(field, "a whole number");
  }
  if (value < min || value > max)
    expected(field, concat("from ", min, " to ", max, ", not ", value));
  return value;
}

}  // namespace

std::int64_t Field::integer(std::int64_t min, std::int64_t max) const {
  if (!present || is_array) expected(*this, "one whole number");
  return integer_at(*this, 0, min, max);
}

double Field::number() const {
  if (!present || is_array) expected(*this, "one number");
  if (type == f32) return load<float>(bytes.data());
  if (type == f64) return load<double>(bytes.data());
  return static_cast<double>(integer(0, INT64_MAX));
}

std::string Field::string() const {
  if (!present || is_array || type != text) expected(*this, "one string");
  return bytes.substr(8);
}

std::vector<std::int32_t> Field::integers(std::int32_t min, std::int32_t max) const {
  std::vector<std::int32_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = integer_at(*this, i, min, max);
  return values;
}

std::vector<std::uint64_t> Field::words() const {
  std::vector<std::uint64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = integer_at(*this, i, 0, INT64_MAX);
  return values;
}

std::vector<std::string> Field::strings() const {
  if (present && type != text) expected(*this, "a list of strings");
  std::vector<std::string> values;
  values.reserve(count);
  for (std::size_t at = 0; at < bytes.size(); at += 8 + values.back().size()) {
    values.push_back(bytes.substr(at + 8, load<std::uint64_t>(&bytes[at])));
  }
  return values;
}

Field Contents::operator[](std::string_view key) const {
  const auto found = fields.find(key);
  return found == fields.end() ? Field{.key = std::string(key)} : found->second;
}

const Tensor& Contents::at(const std::string& name, const Shape& shape) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) damaged("tensor ", quote(name), " is missing");
  if (squeezed(found->second.shape) != squeezed(shape)) {
    damaged("tensor ", quote(name), " has the shape ", describe(found->second.shape),
            ", but the GGUF's fields call for ", describe(shape));
  }
  return found->second;
}

Source Tensor::matrix(std::string_view name, std::uint64_t first_row, int rows, int columns,
                      float factor) const {
  const Location first = start + first_row * columns / type->block_weights * type->block_bytes;
  if (!type->float_type && (!type->is_coded() || columns % type->block_weights != 0)) {
    unsupported("the type ", type->name(), " of tensor ", quote(name));
  }
  if (type->has_tensor_scale()) return block_matrix(first, *type, rows, columns, factor);
  Source values = type->float_type ? float_matrix(first, *type->float_type, rows, columns)
                                   : block_matrix(first, *type, rows, columns, 1);
  if (factor == 1) return values;
  return transformed(values, [factor](float value) { return value * factor; });
}

bool Contents::has_prefix(std::string_view prefix) const {
  const auto first = tensors.lower_bound(prefix);
  return first != tensors.end() && first->first.starts_with(prefix);
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Contents read_part(const std::shared_ptr<const File>& file) {
  const fs::path& path = file->path();
  refuse_placeholder(path, file->read(0, std::min<std::uint64_t>(file->size(), 64)));
  Cursor in(*file);
  if (in.take(4) != "GGUF") {
    fail(ErrorKind::bad_model, name_of(path),
         " is not a GGUF file; name a model's folder, or its GGUF or safetensors file");
  }
  const auto version = in.get<std::uint32_t>();
  if (version != 0 && (version & 0xFFFF) == 0) unsupported("big-endian GGUF files");
  if (version != 2 && version != 3) unsupported("GGUF version ", version);
  in.subject = "its count of tensors";
  const std::uint64_t tensors = in.count(max_entries);
  in.subject = "its count of fields";
  const std::uint64_t fields = in.count(max_entries);

  Contents contents{.file = file};
  for (std::uint64_t i = 0; i < fields; ++i) {
    Field field = read_field(in);
    const std::string key = field.key;
    if (!contents.fields.emplace(key, std::move(field)).second) in.refuse("a repeated name");
  }
  std::vector<Extent> extents;
  while (extents.size() < tensors) extents.push_back(read_tensor(in, contents));

  const Field declared = contents["general.alignment"];
  const std::uint64_t alignment = declared ? declared.integer(1, 1 << 30) : 32;
  const std::uint64_t data = (in.position() + alignment - 1) / alignment * alignment;
  for (Extent& extent : extents) {
    if (extent.begin % alignment != 0) damaged("tensor ", quote(extent.tensor), " is misaligned");
    extent.begin += data;
    extent.end += data;
    contents.tensors.find(extent.tensor)->second.start = {file, extent.begin};
  }
  check_extents(std::move(extents), *file);
  return contents;
}

fs::path first_part(const fs::path& path) {
  const GgufName name(path.string());
  return name.parts > 0 ? fs::path(name.part(1)) : path;
}

Contents read_contents(const fs::path& path, ModelFiles& files) {
  Contents contents = read_part(files.open(first_part(path)));
  const Field declared = contents["split.count"];
  const int parts = declared ? static_cast<int>(declared.integer(0, 9999)) : 1;
  if (parts <= 1) return contents;
  const GgufName name(path.string());
  if (name.parts == 0) {
    fail(ErrorKind::bad_model, name_of(path), " is one of ", parts,
         " parts; give them back their names, which end as in '-00001-of-00002.gguf'");
  }
  for (int index = 0; index < parts; ++index) {
    Contents part = index == 0 ? Contents() : read_part(files.open(name.part(index + 1)));
    const Contents& header = index == 0 ? contents : part;
    if (header["split.no"].integer(0, 9999) != index ||
        header["split.count"].integer(0, 9999) != parts) {
      damaged(name_of(header.file->path()), " is not part ", index + 1, " of ", parts);
    }
    contents.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      damaged("tensor ", quote(part.tensors.begin()->first), " is in two of the GGUF's parts");
    }
  }
  return contents;
}

}  // namespace weir::checkpoint::gguf
