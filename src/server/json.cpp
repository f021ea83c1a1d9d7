#include "server/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/json_input.h"
#include "base/json_text.h"
#include "server/api_error.h"

namespace weir::server {
namespace {

std::string string_literal(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

/// Takes the parser's events. nlohmann's own ordered tree needs quadratic time for a wide object.
class Json::Builder {
 public:
  bool null() { return place({}); }
  bool boolean(bool value) { return place(value); }
  bool number_integer(std::int64_t value) { return place(value); }
  bool number_unsigned(std::uint64_t value) { return place(value); }
  bool number_float(double, const std::string& spelling) { return place({Kind::number, spelling}); }
  bool string(std::string& text) { return place(std::move(text)); }
  bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_array(std::size_t) { return open(Kind::array); }
  bool start_object(std::size_t) { return open(Kind::object); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }

  bool key(std::string& name) {
    open_.back().keys_.push_back(std::move(name));
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const std::exception& error) {
    throw ApiError(400, "invalid_json",
                   "the body is " + describe_json_fault(position, error.what()));
  }

  Json take() { return std::move(root_); }

 private:
  bool place(Json value) {
    if (++values_ > max_json_values) {
      throw ApiError(413, "request_too_large",
                     concat("the body holds more than ", max_json_values, " JSON values"));
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      open_.back().push(std::move(value));
    }
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == max_depth) {
      throw ApiError(400, "invalid_json",
                     concat("the body nests deeper than ", max_depth, " levels"));
    }
    open_.push_back({kind, {}});
    return true;
  }

  bool close() {
    Json value = std::move(open_.back());
    open_.pop_back();
    return place(std::move(value));
  }

  std::vector<Json> open_;
  Json root_;
  std::size_t values_ = 0;
};

Json::Json(Kind kind, std::string text) : kind_(kind), text_(std::move(text)) {}
Json::Json(std::nullptr_t) : kind_(Kind::null) {}
Json::Json(bool value) : Json(Kind::boolean, value ? "true" : "false") {}
Json::Json(float value) : Json(std::isfinite(value) ? Kind::number : Kind::null, concat(value)) {}
Json::Json(double value) : Json(std::isfinite(value) ? Kind::number : Kind::null, concat(value)) {}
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
  array.items_ = items;
  return array;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json object(Kind::object, {});
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

Json Json::parse(std::string text) {
  replace_lone_surrogates(text);
  Builder builder;
  nlohmann::json::sax_parse(JsonInput(text), &builder);
  return builder.take();
}

const Json* Json::find(std::string_view key) const {
  for (std::size_t i = keys_.size(); i-- > 0;) {
    if (keys_[i] == key) return &items_[i];
  }
  return nullptr;
}

Json Json::without_nulls(int levels) const {
  if (kind_ != Kind::object || levels == 0) return *this;
  Json kept = object();
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (items_[i].kind_ != Kind::null) kept.add(keys_[i], items_[i].without_nulls(levels - 1));
  }
  return kept;
}

void Json::push(Json item) { items_.push_back(std::move(item)); }

void Json::add(std::string_view key, Json value) {
  keys_.emplace_back(key);
  items_.push_back(std::move(value));
}

std::string Json::dump() const {
  std::string out;
  write(out);
  return out;
}

void Json::write(std::string& out) const {
  switch (kind_) {
    case Kind::null: out += "null"; return;
    case Kind::boolean:
    case Kind::number:
    case Kind::verbatim: out += text_; return;
    case Kind::string: out += string_literal(text_); return;
    case Kind::array:
    case Kind::object: break;
  }
  out += kind_ == Kind::array ? '[' : '{';
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (i > 0) out += ',';
    if (kind_ == Kind::object) (out += string_literal(keys_[i])) += ':';
    items_[i].write(out);
  }
  out += kind_ == Kind::array ? ']' : '}';
}

}  // namespace weir::server
