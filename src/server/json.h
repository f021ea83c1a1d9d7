// JSON as the protocols need it: members keep their order and numbers their spelling, since both
// reach the prompt, and an f32 is written with the digits that give it back.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::server {

class Json {
 public:
  enum class Kind { null, boolean, number, string, array, object, verbatim };

  static constexpr std::size_t max_depth = 128;

  Json(std::nullptr_t = nullptr);
  Json(bool value);
  Json(float value);
  Json(double value);
  Json(std::string text);
  Json(std::string_view text);
  Json(const char* text);
  Json(std::integral auto value) : Json(Kind::number, std::to_string(value)) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  // Out of line, which keeps the translators' many literals small and quick to compile.
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  static Json array(std::initializer_list<Json> items = {});
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});

  /// Throws an ApiError if the text is not JSON or is past a limit. Half a surrogate pair, which is
  /// what JavaScript leaves when it cuts a string, becomes U+FFFD.
  static Json parse(std::string text);

  /// Text that is JSON already, to be written as it is.
  static Json verbatim(std::string json) { return {Kind::verbatim, std::move(json)}; }

  Kind kind() const { return kind_; }
  /// A string's bytes, or the spelling of a number or a boolean.
  const std::string& text() const { return text_; }
  /// An array's items, or an object's values in the order of its keys.
  const std::vector<Json>& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  /// The last member of that name, or null.
  const Json* find(std::string_view key) const;

  /// This value, less the members that are null in its outermost `levels` of objects.
  Json without_nulls(int levels = 1) const;

  void push(Json item);
  void add(std::string_view key, Json value);

  /// On one line. Bytes that are not UTF-8 become U+FFFD.
  std::string dump() const;

 private:
  class Builder;

  Json(Kind kind, std::string text);
  void write(std::string& out) const;

  Kind kind_;
  std::string text_;
  std::vector<Json> items_;
  std::vector<std::string> keys_;
};

}  // namespace weir::server
