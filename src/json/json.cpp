#include "json/json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <unordered_map>

#include "base/format.h"
#include "base/utf8.h"

namespace weir::json {
namespace {

/// An object with more members than this gets a hash table.
constexpr std::size_t max_unindexed = 16;

void write_string(std::string& out, std::string_view text, const Style& style) {
  out += '"';
  escape(out, text, style);
  out += '"';
}

std::string python_number(const Json& value) {
  if (value.is_integer()) return value.text();
  const double number = value.number();
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return python_float(number);
}

void write(std::string& out, const Json& value, const Style& style, std::size_t depth) {
  if (value.is_string()) return write_string(out, value.text(), style);
  if (!value.is_array() && !value.is_object()) {
    if (value.is_null()) {
      out += "null";
    } else if (value.is_number() && style.python_numbers) {
      out += python_number(value);
    } else {
      out += value.text();
    }
    return;
  }
  const auto break_line = [&](std::size_t indent) {
    if (style.indented) (out += '\n').append(indent, ' ');
  };
  std::vector<std::size_t> order(value.items().size());
  std::iota(order.begin(), order.end(), 0);
  if (style.sort_keys && value.is_object()) {
    std::ranges::sort(order, [&keys = value.keys()](auto a, auto b) { return keys[a] < keys[b]; });
  }
  out += value.is_array() ? '[' : '{';
  for (const std::size_t i : order) {
    if (i != order.front()) out += style.spaces ? ", " : ",";
    break_line(depth + 1);
    if (value.is_object()) {
      write_string(out, value.keys()[i], style);
      out += style.spaces || style.indented ? ": " : ":";
    }
    write(out, value.items()[i], style, depth + 1);
  }
  if (!order.empty()) break_line(depth);
  out += value.is_array() ? ']' : '}';
}

}  // namespace

struct Json::Contents {
  std::vector<Json> items;
  std::vector<std::string> keys;
  std::unordered_map<std::string, std::size_t> index;

  /// `keys.size()` if there is no such key.
  std::size_t position(std::string_view key) const {
    if (index.empty()) return std::ranges::find(keys, key) - keys.begin();
    const auto found = index.find(std::string(key));
    return found == index.end() ? keys.size() : found->second;
  }
};

Json::Json(Kind kind, std::string text) : kind_(kind), text_(std::move(text)) {}
Json::Json(std::nullptr_t) : kind_(Kind::null) {}
Json::Json(bool value) : Json(Kind::boolean, value ? "true" : "false") {}
Json::Json(float value) : Json(std::isfinite(value) ? numeral(concat(value)) : Json()) {}
Json::Json(double value) : Json(std::isfinite(value) ? numeral(concat(value)) : Json()) {}
Json::Json(std::string text) : Json(Kind::string, std::move(text)) {}
Json::Json(std::string_view text) : Json(std::string(text)) {}
Json::Json(const char* text) : Json(std::string(text)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json Json::array(std::initializer_list<Json> items) {
  Json array(Kind::array, {});
  for (const Json& item : items) array.push(item);
  return array;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json object(Kind::object, {});
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

const Json::Contents& Json::contents() const {
  static const Contents none;
  return contents_ ? *contents_ : none;
}

Json::Contents& Json::own_contents() {
  if (contents_.use_count() != 1) contents_ = std::make_shared<Contents>(contents());
  return *contents_;
}

bool Json::truthy() const {
  if (is_boolean()) return text_ == "true";
  if (is_number()) return number() != 0;
  return !text_.empty() || !items().empty();
}

double Json::number() const {
  double value = 0;
  if (std::from_chars(text_.data(), text_.data() + text_.size(), value).ec == std::errc()) {
    return value;
  }
  return std::strtod(text_.c_str(), nullptr);  // Out of range, so zero or infinite.
}

const std::vector<Json>& Json::items() const { return contents().items; }
const std::vector<std::string>& Json::keys() const { return contents().keys; }

const Json* Json::find(std::string_view key) const {
  const std::size_t position = contents().position(key);
  return position < keys().size() ? &items()[position] : nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json null;
  const Json* found = find(key);
  return found ? *found : null;
}

Json Json::without_nulls(int levels) const {
  if (!is_object() || levels == 0) return *this;
  Json kept = object();
  for (std::size_t i = 0; i < keys().size(); ++i) {
    if (!items()[i].is_null()) kept.add(keys()[i], items()[i].without_nulls(levels - 1));
  }
  return kept;
}

bool Json::has_text_under(std::string_view key) const {
  return ((*this)[key].is_string() && (*this)[key].truthy()) ||
         std::ranges::any_of(items(), [&](const Json& item) { return item.has_text_under(key); });
}

void Json::push(Json item) { own_contents().items.push_back(std::move(item)); }

Json& Json::member(std::string_view key) {
  kind_ = Kind::object;
  Contents& own = own_contents();
  if (const std::size_t position = own.position(key); position < own.keys.size()) {
    return own.items[position];
  }
  own.keys.emplace_back(key);
  if (own.keys.size() > max_unindexed) {
    for (std::size_t i = own.index.size(); i < own.keys.size(); ++i) own.index[own.keys[i]] = i;
  }
  return own.items.emplace_back();
}

std::string Json::dump(const Style& style) const {
  std::string out;
  write(out, *this, style, 0);
  return out;
}

void escape(std::string& out, std::string_view text, const Style& style) {
  constexpr std::string_view plain = "\"\\\n\r\t\b\f";
  constexpr std::string_view escaped = "\"\\nrtbf";
  constexpr std::string_view hex = "0123456789abcdef";
  unsigned char previous = 0;
  for (const char letter : replace_invalid(text)) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_c1 = std::exchange(previous, byte) == 0xC2 && byte < 0xA0;
    if (byte >= ' ' && letter != '"' && letter != '\\' &&
        !(style.escape_c1 && (is_c1 || byte == 0x7F))) {
      out += letter;
    } else if (const std::size_t at = plain.find(letter); at != plain.npos) {
      out += {'\\', escaped[at]};
    } else {
      if (is_c1) out.pop_back();  // The first of its two bytes.
      out += {'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]};
    }
  }
}

std::string python_float(double number) {
  if (std::isnan(number)) return "nan";
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> digits;
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr);
  return fixed && text.find('.') == text.npos ? text + ".0" : text;
}

}  // namespace weir::json
