#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::cli {

/// A JSON value, for output only. It is held as its text, which is one line that cannot drive a
/// terminal. A float has the fewest digits that give the same f32 back; a non-finite one is null.
class Json {
 public:
  using Member = std::pair<std::string_view, Json>;

  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(std::integral auto number) : text_(std::to_string(number)) {}
  Json(float number);
  Json(double number);

  template <class Item>
  Json(const std::vector<Item>& items) : text_("[") {
    for (const Item& item : items) add(Json(item).text_);
    text_ += ']';
  }

  template <class Value>
  Json(const std::optional<Value>& value) : text_(value ? Json(*value).text_ : "null") {}

  static Json object(const std::vector<Member>& members);

  /// With its line feed.
  std::string line() const { return text_ + '\n'; }

 private:
  Json() = default;
  void add(std::string_view item) { (text_ += text_.size() > 1 ? ", " : "") += item; }

  std::string text_;
};

}  // namespace weir::cli
