#include "server/field.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "server/api_error.h"

namespace weir::server {

Body::Body(Json json) : json_(std::move(json)) {
  if (json_.kind() != Json::Kind::object) {
    throw ApiError(400, "invalid_json", "the body must be a JSON object");
  }
}

Field Body::root() { return {*this, &json_, {}}; }

std::vector<std::string> Body::ignored() const {
  std::vector<std::string> paths = passed_over_;
  for (std::size_t i = 0; i < json_.keys().size(); ++i) {
    const std::string& key = json_.keys()[i];
    if (json_.items()[i].kind() != Json::Kind::null && std::ranges::count(asked_, key) == 0) {
      paths.push_back(key);
    }
  }
  return paths;
}

Field::Field(Body& body, const Json* value, std::string path)
    : body_(&body),
      value_(value && value->kind() != Json::Kind::null ? value : nullptr),
      path_(std::move(path)) {}

Field Field::operator[](std::string_view key) const {
  if (path_.empty()) body_->asked_.emplace_back(key);
  return {*body_, value_ ? object().find(key) : nullptr,
          concat(path_, path_.empty() ? "" : ".", key)};
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  if (!value_) return fields;
  for (const Json& item : expect(Json::Kind::array, "an array").items()) {
    fields.push_back({*body_, &item, concat(path_, '[', fields.size(), ']')});
  }
  return fields;
}

const Field& Field::required() const {
  if (!value_) throw_error("missing_required_parameter", "is required");
  return *this;
}

const Json& Field::object() const { return expect(Json::Kind::object, "an object"); }

const std::string& Field::text() const { return expect(Json::Kind::string, "a string").text(); }

const std::string& Field::one_of(std::initializer_list<std::string_view> choices) const {
  if (std::ranges::count(choices, text()) > 0) return text();
  std::string list;
  for (const std::string_view& choice : choices) {
    list += concat(list.empty() ? "" : &choice + 1 == choices.end() ? " or " : ", ", choice);
  }
  refuse("must be ", list, ", not ", quote(text()));
}

std::string Field::text_or(std::string_view fallback) const {
  return value_ ? text() : std::string(fallback);
}

std::optional<bool> Field::flag() const {
  if (!value_) return std::nullopt;
  return expect(Json::Kind::boolean, "true or false").text() == "true";
}

std::optional<double> Field::number() const {
  if (!value_) return std::nullopt;
  return std::strtod(expect(Json::Kind::number, "a number").text().c_str(), nullptr);
}

std::optional<int> Field::integer(int min, int max) const {
  const std::optional<double> given = number();
  if (!given) return std::nullopt;
  const double value = std::min<double>(*given, INT_MAX);
  if (value != std::floor(value) || value < min || value > max) {
    refuse("must be a whole number",
           max == INT_MAX ? concat(", ", min, " or more") : concat(" from ", min, " to ", max),
           ", not ", *given);
  }
  return static_cast<int>(value);
}

void Field::pass_over() const {
  if (value_) body_->passed_over_.push_back(path_);
}

void Field::unsupported(std::string_view reason) const {
  throw_error("unsupported_parameter", concat("is not supported: ", reason));
}

const Json& Field::expect(Json::Kind kind, std::string_view name) const {
  constexpr std::array names = {"null",     "a boolean", "a number",
                                "a string", "an array",  "an object"};
  if (json().kind() != kind) {
    throw_error("invalid_type",
                concat("must be ", name, ", not ", names[static_cast<int>(value_->kind())]));
  }
  return *value_;
}

void Field::throw_error(const char* code, std::string_view predicate) const {
  throw ApiError(400, code, concat(path_, ' ', predicate), path_);
}

}  // namespace weir::server
