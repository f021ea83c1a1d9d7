// One JSON value for the whole program. Members keep their order and numbers their spelling, since
// both can reach a prompt.
#pragma once

#include <charconv>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::json {

/// How `dump` writes. The default is one line with no spaces.
struct Style {
  bool spaces = false;          ///< After each comma and colon.
  bool indented = false;        ///< A line for each item, indented by one space for each level.
  bool sort_keys = false;       ///< By their bytes.
  bool python_numbers = false;  ///< 1E2 becomes 100.0.
  bool escape_c1 = false;       ///< Also escapes DEL and the C1 controls, which terminals obey.
};

/// What Python's json.dumps(ensure_ascii=False) writes.
inline constexpr Style python_style{.spaces = true, .python_numbers = true};

/// Copies are cheap: an array or an object shares its contents until one of the copies is changed.
class Json {
 public:
  enum class Kind { null, boolean, number, string, array, object, verbatim };

  Json(std::nullptr_t = nullptr);
  Json(bool value);
  /// These take the fewest digits that give the value back. One that is not finite is null.
  Json(float value);
  Json(double value);
  Json(std::integral auto value) : Json(Kind::number, std::to_string(value)) {}
  Json(std::string text);
  Json(std::string_view text);
  Json(const char* text);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& items) : Json(Kind::array, {}) {
    for (const T& item : items) push(item);
  }

  // Out of line, which keeps the server's many literals small and quick to compile.
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  static Json array(std::initializer_list<Json> items = {});
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  /// `spelling` must be a JSON number.
  static Json numeral(std::string spelling) { return {Kind::number, std::move(spelling)}; }
  /// Text that is JSON already, to be written as it is.
  static Json verbatim(std::string json) { return {Kind::verbatim, std::move(json)}; }

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  bool is_boolean() const { return kind_ == Kind::boolean; }
  bool is_number() const { return kind_ == Kind::number; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_array() const { return kind_ == Kind::array; }
  bool is_object() const { return kind_ == Kind::object; }
  /// A number that is spelt with no fraction and no exponent.
  bool is_integer() const { return is_number() && text_.find_first_of(".eE") == text_.npos; }
  /// As in Python: false for null, false, zero, and an empty string, array or object.
  bool truthy() const;

  /// A string's bytes, or the spelling of a number or a boolean. Otherwise empty.
  const std::string& text() const { return text_; }
  /// The double nearest to a number.
  double number() const;
  /// Nothing unless `is_integer`, and the type can hold the value.
  template <std::integral T>
  std::optional<T> integer() const {
    T value = 0;
    const bool fits =
        is_integer() &&
        std::from_chars(text_.data(), text_.data() + text_.size(), value).ec == std::errc();
    return fits ? std::optional(value) : std::nullopt;
  }

  /// An array's items, or an object's values in the order of its keys. Otherwise empty.
  const std::vector<Json>& items() const;
  const std::vector<std::string>& keys() const;
  /// An object's member, or a null pointer. Takes constant time.
  const Json* find(std::string_view key) const;
  /// An object's member, or JSON's null if there is none or this is no object.
  const Json& operator[](std::string_view key) const;

  /// This value, less the members that are null in its outermost `levels` of objects.
  Json without_nulls(int levels = 1) const;

  /// Whether an object, at any depth, has text under this key.
  bool has_text_under(std::string_view key) const;

  void push(Json item);
  /// As in Python, a repeated key keeps its first position and takes the new value.
  void add(std::string_view key, Json value) { member(key) = std::move(value); }
  /// The member of that name, which is added as a null if it is missing. A null becomes an object.
  Json& member(std::string_view key);

  /// Bytes that are not UTF-8 become U+FFFD.
  std::string dump(const Style& style = {}) const;
  /// As a table shows it: a string's own text, nothing for a null, and else JSON.
  std::string cell() const { return is_string() || is_null() ? text_ : dump({.spaces = true}); }
  /// The command line's form: one line, with its line feed, that cannot control a terminal.
  std::string line() const { return dump({.spaces = true, .escape_c1 = true}) + '\n'; }

 private:
  struct Contents;

  Json(Kind kind, std::string text);
  const Contents& contents() const;
  Contents& own_contents();

  Kind kind_;
  std::string text_;
  std::shared_ptr<Contents> contents_;  ///< Null while there are none.
};

/// Appends the text as the inside of a JSON string.
void escape(std::string& out, std::string_view text, const Style& style = {});

/// Python's repr of a float: the fewest digits, with an exponent outside 1e-4 to 1e16.
std::string python_float(double number);

}  // namespace weir::json

namespace weir {
using json::Json;
}  // namespace weir
