#include "checkpoint/safetensors/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/json_input.h"
#include "base/json_text.h"
#include "checkpoint/damage.h"
#include "os/file.h"

namespace weir::checkpoint {
namespace {

using Value = nlohmann::json;

const Value nothing;

const Value& at(const void* value) { return *static_cast<const Value*>(value); }

// The parser spends some 100 bytes on a value, and has no limits of its own.
void check_bulk(std::string_view text, const std::filesystem::path& path) {
  constexpr int deepest = 64;
  constexpr int max_values = 1'500'000;  // Thrice the largest model's index of shards.
  int depth = 0;
  int values = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += letter == '\\';
    } else {
      const bool opens = letter == '[' || letter == '{';
      depth += opens - (letter == ']' || letter == '}');
      values += opens || letter == ',';
      if (depth > deepest) damaged("the JSON of ", name_of(path), " is nested too deeply");
      if (values > max_values) damaged("the JSON of ", name_of(path), " has too many values");
    }
  }
}

}  // namespace

struct Json::Document {
  std::filesystem::path path;
  std::unique_ptr<const Value> root;
};

Json Json::parse(std::string_view text, const std::filesystem::path& path) {
  refuse_placeholder(path, text);
  check_bulk(text, path);
  const auto document = std::make_shared<Document>();
  document->path = path;
  try {
    document->root = std::make_unique<Value>(Value::parse(JsonInput(text)));
  } catch (const Value::parse_error& error) {
    // People edit these files, so this one may be no fault of the download.
    fail(ErrorKind::bad_model, name_of(path), ", line ",
         1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'), ", is ",
         describe_json_fault(error.byte, error.what()), "; mend it, or download the model again");
  } catch (const Value::out_of_range&) {
    damaged(name_of(path), " holds a number that is too large");
  }
  if (!document->root->is_object()) damaged(name_of(path), " does not hold a JSON object");
  return {document, document->root.get(), ""};
}

Json Json::read(const std::filesystem::path& path) { return parse(read_text_file(path), path); }

Json Json::read_if_present(const std::filesystem::path& path) {
  return is_there(path) ? read(path) : parse("{}", path);
}

const std::filesystem::path& Json::path() const { return document_->path; }

Json::operator bool() const { return !at(value_).is_null(); }
bool Json::is_string() const { return at(value_).is_string(); }
bool Json::is_array() const { return at(value_).is_array(); }

Json Json::operator[](std::string_view key) const {
  const Value& value = at(value_);
  if (*this && !value.is_object()) expected("an object");
  const auto found = value.find(key);
  return {document_, found == value.end() ? &nothing : &*found,
          concat(field_, field_.empty() ? "" : ".", key)};
}

std::vector<Json> Json::items() const {
  if (*this && !is_array()) expected("a list");
  // Items share their list's name, cut short so that a long one is not copied for each.
  const std::string field = field_.substr(0, 200) + "[]";
  std::vector<Json> items;
  for (const Value& item : at(value_)) items.push_back({document_, &item, field});
  return items;
}

std::vector<std::string> Json::keys() const {
  const Value& value = at(value_);
  if (*this && !value.is_object()) expected("an object");
  std::vector<std::string> keys;
  for (auto item = value.begin(); item != value.end(); ++item) keys.push_back(item.key());
  return keys;
}

std::int64_t Json::integer(std::int64_t min, std::int64_t max) const {
  const Value& value = at(value_);
  bool fits = value.is_number_integer();
  if (value.is_number_unsigned()) {
    fits = value.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
  } else if (value.is_number_float()) {
    const auto real = value.get<double>();
    fits = real == std::floor(real) && std::abs(real) < 0x1p63;
  }
  if (!fits || value.get<std::int64_t>() < min || value.get<std::int64_t>() > max) {
    expected(concat("a whole number from ", min, " to ", max));
  }
  return value.get<std::int64_t>();
}

double Json::number() const {
  if (!at(value_).is_number()) expected("a number");
  return at(value_).get<double>();
}

bool Json::boolean() const {
  if (!at(value_).is_boolean()) expected("true or false");
  return at(value_).get<bool>();
}

const std::string& Json::string() const {
  if (!is_string()) expected("a string");
  return at(value_).get_ref<const std::string&>();
}

void Json::expected(std::string_view kind) const {
  if (!*this) damaged(name_of(path()), " lacks ", quote(field_));
  const Value& value = at(value_);
  damaged(quote(field_), " in ", name_of(path()), " should be ", kind, ", not ",
          value.is_structured() ? concat("an ", value.type_name()) : quote(value.dump()));
}

}  // namespace weir::checkpoint
