#include "text/jinja/json.h"

#include <nlohmann/json.hpp>

namespace weir::text::jinja {
namespace {

/// A SAX handler, since a document would lose long integers and be slow to keep keys in order.
class Builder {
 public:
  explicit Builder(std::size_t deepest) : deepest_(deepest) {}

  std::optional<Value> result;

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }

  bool number_unsigned(std::uint64_t value) {
    if (value <= INT64_MAX) return add(value);
    return add(Value::long_integer(static_cast<double>(value), std::to_string(value)));
  }

  bool number_float(double value, const std::string& spelling) {
    const bool whole = spelling.find_first_not_of("-0123456789") == spelling.npos;
    return add(whole ? Value::long_integer(value, spelling) : value);
  }

  bool string(std::string& value) { return add(MarkedText(value, true)); }
  bool key(std::string& name) { return string(name); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_array() { return add(close()); }

  bool end_object() {
    List parts = close();
    Dict dict;
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      dict.set(std::move(parts[i]), std::move(parts[i + 1]));
    }
    return add(std::move(dict));
  }

  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) {
    return false;
  }

 private:
  bool add(Value value) {
    if (open_.empty()) {
      result = std::move(value);
    } else {
      open_.back().push_back(std::move(value));
    }
    return true;
  }

  bool open() {
    open_.emplace_back();
    return open_.size() <= deepest_;
  }

  List close() {
    List parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  std::size_t deepest_;
  std::vector<List> open_;  ///< An object's keys and values alternate.
};

}  // namespace

std::optional<Value> parse_json(std::string_view json, std::size_t deepest) {
  // The library would skip a byte-order mark, and stop at a zero byte.
  if (json.starts_with('\xEF') || json.find('\0') != json.npos) return std::nullopt;
  Builder builder(deepest);
  if (!nlohmann::json::sax_parse(json, &builder)) return std::nullopt;
  return std::move(builder.result);
}

}  // namespace weir::text::jinja
