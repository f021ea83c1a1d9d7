// A model's JSON files. Nearly all hold an object. An error names the file and the field.
#pragma once

#include <filesystem>
#include <string_view>

#include "json/cursor.h"

namespace weir::checkpoint {

Cursor parse_json(std::string_view text, const std::filesystem::path& path);
Cursor read_json(const std::filesystem::path& path);
Cursor read_json_array(const std::filesystem::path& path);
/// A missing file reads as an empty object.
Cursor read_optional_json(const std::filesystem::path& path);

/// A count from 1 to `max`.
inline int size(const Cursor& field, int max) { return static_cast<int>(field.integer(1, max)); }
inline int size_or(const Cursor& field, int max, int absent) {
  return field ? size(field, max) : absent;
}

}  // namespace weir::checkpoint
