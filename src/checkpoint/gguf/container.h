// The GGUF container, which knows nothing of models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/gguf/types.h"
#include "checkpoint/stored.h"
#include "os/model_files.h"

namespace weir::checkpoint::gguf {

/// A metadata field, which may be absent. Asking for the wrong kind of value throws an error that
/// names the key.
struct Field {
  std::string key;
  bool present = false;
  bool is_array = false;
  std::uint32_t type = 0;  ///< Of the value, or of each element.
  std::uint64_t count = 0;
  std::string bytes;

  explicit operator bool() const { return present; }

  /// A boolean counts as 0 or 1.
  std::int64_t integer(std::int64_t min, std::int64_t max) const;
  double number() const;
  std::string string() const;

  /// These are empty if the field is absent.
  std::vector<std::int32_t> integers(std::int32_t min, std::int32_t max) const;
  std::vector<std::uint64_t> words() const;
  std::vector<std::string> strings() const;
};

/// Its bytes are all in the file, and its rows are whole blocks.
struct Tensor {
  const TensorType* type;
  Shape shape;
  Location start;

  /// Some of its rows, or throws if Weir cannot read its type. `factor` scales every weight.
  Source matrix(std::string_view name, std::uint64_t first_row, int rows, int columns,
                float factor = 1) const;
};

struct Contents {
  std::shared_ptr<const File> file;  ///< The first part, which has the fields.
  std::map<std::string, Field, std::less<>> fields;
  std::map<std::string, Tensor, std::less<>> tensors;

  Field operator[](std::string_view key) const;

  /// Whether some tensor's name begins so.
  bool has_prefix(std::string_view prefix) const;

  /// Throws unless the tensor is there, and has this shape but for dimensions of 1.
  const Tensor& at(const std::string& name, const Shape& shape) const;
};

/// The shape without its dimensions of 1.
Shape squeezed(Shape shape);

/// Reads one file's header.
Contents read_part(const std::shared_ptr<const File>& file);

/// The same by its name. Given any part of a split model, it reads those of all the parts.
Contents read_contents(const std::filesystem::path& path, ModelFiles& files);

/// The name of the first part of a split model, given that of any; other names are unchanged.
std::filesystem::path first_part(const std::filesystem::path& path);

}  // namespace weir::checkpoint::gguf
