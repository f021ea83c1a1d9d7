#include "json/parse.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/preparation.h"
#include "json/input.h"

namespace weir::json {
namespace {

using Cause = ParseError::Cause;

/// nlohmann refuses a number that its float type cannot hold, even an integer.
using Library = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                     std::uint64_t, long double>;

/// The code unit of a \uXXXX escape at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return 0;
  unsigned unit = 0;
  const char* end = text.data() + at + 6;
  return std::from_chars(end - 4, end, unit, 16).ptr == end ? unit : 0;
}

/// The text with U+FFFD for each lone surrogate, or an empty string if it has none.
std::string replace_lone_surrogates(std::string_view text) {
  std::string repaired;
  for (std::size_t at = 0; (at = text.find('\\', at)) != text.npos; at += 2) {
    const unsigned unit = escaped_unit(text, at);
    if ((unit & 0xFC00) == 0xD800 && (escaped_unit(text, at + 6) & 0xFC00) == 0xDC00) {
      at += 6;
    } else if ((unit & 0xF800) == 0xD800) {
      if (repaired.empty()) repaired = text;
      repaired.replace(at + 2, 4, "fffd");
    }
  }
  return repaired;
}

/// Of the byte with that number, from 1. Columns count characters.
std::string line_and_column(std::string_view text, std::size_t position) {
  const std::string_view before = text.substr(0, position - 1);
  std::string_view line = before.substr(before.rfind('\n') + 1);
  if (line.starts_with("\uFEFF")) line.remove_prefix(3);
  const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return concat("line ", 1 + std::ranges::count(before, '\n'), ", column ",
                1 + std::ranges::count_if(line, begins_character));
}

/// A SAX handler. nlohmann's own tree has no limits, loses numbers' spellings, and takes quadratic
/// time to keep a wide object's keys in order.
class Builder {
 public:
  explicit Builder(const Limits& limits) : limits_(limits) {}

  Json root;
  std::optional<ParseError> error;
  std::vector<FieldPath> repeated;

  bool read(std::string_view text) {
    if (limits_.strict && text.starts_with('\xEF')) {
      return stop({Cause::syntax, "is not valid JSON: it starts with a byte-order mark"});
    }
    // nlohmann would take a zero byte for the end of the text.
    if (const std::size_t at = text.find('\0'); at != text.npos) {
      return stop({Cause::syntax, concat("is not valid JSON at ", line_and_column(text, at + 1),
                                         ": it holds a zero byte")});
    }
    text_ = text;
    const Loan lexer(3 * text.size());  // It holds a string twice, in buffers that double.
    const std::string repaired = limits_.strict ? "" : replace_lone_surrogates(text);
    return Library::sax_parse(Input(repaired.empty() ? text : repaired), this);
  }

  bool null() { return place({}); }
  bool boolean(bool value) { return place(value); }
  bool number_integer(std::int64_t value) { return place(value); }
  bool number_unsigned(std::uint64_t value) { return place(value); }
  bool string(std::string& text) { return place(std::move(text)); }
  bool binary(Library::binary_t& /*value*/) { return false; }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }

  bool number_float(long double value, const std::string& spelling) {
    if (!limits_.huge_numbers && std::isinf(static_cast<double>(value))) return out_of_range();
    return place(Json::numeral(spelling));
  }

  bool key(std::string& name) {
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const std::exception& fault) {
    if (dynamic_cast<const Library::out_of_range*>(&fault)) return out_of_range();
    return stop(
        {Cause::syntax, "is " + describe_fault(line_and_column(text_, position), fault.what())});
  }

 private:
  struct Open {
    Json container;
    std::string key;  ///< Of the member that is being read.
  };

  bool stop(const ParseError& why) {
    error = why;
    return false;
  }

  bool out_of_range() {
    return stop({Cause::range, "holds too large a number, which is out of range for a double"});
  }

  bool place(Json value) {
    if (++values_ > limits_.max_values) {
      return stop({Cause::values, concat("holds more than ", limits_.max_values, " JSON values")});
    }
    // With the cursor that reads a value, and what is made of it.
    if (constexpr std::size_t batch = 1024; values_ % batch == 0) Preparation::charge(192 * batch);
    if (open_.empty()) {
      root = std::move(value);
    } else if (auto& [container, key] = open_.back(); container.is_array()) {
      container.push(std::move(value));
    } else {
      const std::size_t before = container.keys().size();
      container.add(key, std::move(value));
      if (container.keys().size() == before) note_repeat();
    }
    return true;
  }

  void note_repeat() {
    constexpr std::size_t most = 16, longest_key = 100;
    if (repeated.size() == most) return;
    FieldPath& path = repeated.emplace_back();
    for (const auto& [container, key] : open_) {
      if (container.is_array()) {
        path.emplace_back(static_cast<int>(container.items().size()));
      } else {
        path.emplace_back(key.substr(0, longest_key));
      }
    }
  }

  bool open(Json container) {
    open_.push_back({std::move(container)});
    return open_.size() <= limits_.max_depth ||
           stop({Cause::depth, concat("nests deeper than ", limits_.max_depth, " levels")});
  }

  bool close() {
    Json value = std::move(open_.back().container);
    open_.pop_back();
    return place(std::move(value));
  }

  Limits limits_;
  std::string_view text_;
  std::vector<Open> open_;
  std::size_t values_ = 0;
};

}  // namespace

Json parse(std::string_view text, const Limits& limits, std::vector<FieldPath>* repeated) {
  Builder builder(limits);
  builder.read(text);
  if (builder.error) throw ParseError(*builder.error);
  if (repeated) *repeated = std::move(builder.repeated);
  return std::move(builder.root);
}

std::optional<Json> try_parse(std::string_view text, const Limits& limits) {
  Builder builder(limits);
  if (!builder.read(text)) return std::nullopt;
  return std::move(builder.root);
}

std::string describe_fault(std::string_view place, std::string_view message) {
  message = message.substr(0, message.find("; last read"));
  const std::size_t dash = message.find(" - ");
  return concat("not valid JSON at ", place, ": ",
                dash == message.npos ? "a number is out of range" : message.substr(dash + 3));
}

}  // namespace weir::json
