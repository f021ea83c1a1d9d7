#include "jinja/json.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_input.h"
#include "base/json_text.h"

namespace weir::jinja {
namespace {

/// The library refuses a number that its float type cannot hold, be it an integer.
using Library = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                     std::uint64_t, long double>;

/// A SAX handler, since a document would lose long integers and be slow to keep keys in order.
class Builder {
 public:
  Builder(std::size_t deepest, std::size_t max_values) : deepest_(deepest), room_(max_values) {}

  std::optional<Value> result;
  std::string fault;
  bool overflowed = false;  ///< A number was past a double's range.

  bool read(std::string_view json) {
    // The library would skip a byte-order mark, and stop at a zero byte.
    if (json.starts_with('\xEF'))
      return stop("is not valid JSON: it starts with a byte-order mark");
    if (json.find('\0') != json.npos) return stop("is not valid JSON: it holds a zero byte");
    return Library::sax_parse(JsonInput(json), this);
  }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }

  bool number_unsigned(std::uint64_t value) {
    if (value <= INT64_MAX) return add(value);
    return add(Value::long_integer(static_cast<double>(value), std::to_string(value)));
  }

  bool number_float(long double wide, const std::string& spelling) {
    auto value = static_cast<double>(wide);
    std::from_chars(spelling.data(), spelling.data() + spelling.size(), value);  // Rounded once.
    overflowed |= std::isinf(value);
    const bool whole = spelling.find_first_not_of("-0123456789") == spelling.npos;
    return add(whole ? Value::long_integer(std::clamp(value, -DBL_MAX, DBL_MAX), spelling) : value);
  }

  bool string(std::string& value) { return add(MarkedText(value, true)); }
  bool key(std::string& name) { return string(name); }
  bool binary(Library::binary_t& /*value*/) { return false; }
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

  bool parse_error(std::size_t position, const std::string&, const std::exception& error) {
    return stop("is " + describe_json_fault(position, error.what()));
  }

 private:
  bool stop(std::string why) {
    fault = std::move(why);
    return false;
  }

  bool add(Value value) {
    if (room_-- == 0) return stop(concat("holds more than ", max_json_values, " JSON values"));
    if (open_.empty()) {
      result = std::move(value);
    } else {
      open_.back().push_back(std::move(value));
    }
    return true;
  }

  bool open() {
    open_.emplace_back();
    return open_.size() <= deepest_ || stop(concat("nests deeper than ", deepest_, " levels"));
  }

  List close() {
    List parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  std::size_t deepest_;
  std::size_t room_;
  std::vector<List> open_;  ///< An object's keys and values alternate.
};

}  // namespace

std::optional<Value> parse_json(std::string_view json, std::size_t deepest) {
  Builder builder(deepest, SIZE_MAX);
  if (!builder.read(json) || builder.overflowed) return std::nullopt;
  return std::move(builder.result);
}

Value read_json(std::string json) {
  replace_lone_surrogates(json);
  Builder builder(deepest_json, max_json_values);
  if (!builder.read(json)) fail(ErrorKind::invalid_argument, builder.fault);
  return builder.result.value_or(Value());
}

}  // namespace weir::jinja
