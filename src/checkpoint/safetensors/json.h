#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weir::checkpoint {

/// A place in a JSON file, which may hold nothing. Asking for the wrong kind of value throws an
/// error that names the file and the field.
class Json {
 public:
  /// Refuses text that is nested or long enough to take more than a moment.
  static Json parse(std::string_view text, const std::filesystem::path& path);
  static Json read(const std::filesystem::path& path);
  static Json read_if_present(const std::filesystem::path& path);

  const std::filesystem::path& path() const;

  /// False if the field is absent or null.
  explicit operator bool() const;
  bool is_string() const;
  bool is_array() const;

  /// A field of an object, or of nothing.
  Json operator[](std::string_view key) const;
  /// This value if there is one, else `other`.
  Json or_else(const Json& other) const { return *this || !other ? *this : other; }

  std::vector<Json> items() const;  ///< None if absent; likewise keys().
  std::vector<std::string> keys() const;

  std::int64_t integer(std::int64_t min, std::int64_t max) const;  ///< Takes 1.0 for 1.
  double number() const;
  bool boolean() const;
  const std::string& string() const;

  double number_or(double absent) const { return *this ? number() : absent; }
  bool boolean_or(bool absent) const { return *this ? boolean() : absent; }
  std::string string_or(const std::string& absent) const { return *this ? string() : absent; }

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const void* value, std::string field)
      : document_(std::move(document)), value_(value), field_(std::move(field)) {}

  [[noreturn]] void expected(std::string_view kind) const;

  std::shared_ptr<const Document> document_;
  const void* value_;  // The parser's type, which is kept out of this header for its compile time.
  std::string field_;
};

/// A count from 1 to `max`.
inline int size(const Json& field, int max) { return static_cast<int>(field.integer(1, max)); }
inline int size_or(const Json& field, int max, int absent) {
  return field ? size(field, max) : absent;
}

}  // namespace weir::checkpoint
