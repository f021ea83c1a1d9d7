#include "decide/place.h"

#include "jinja/json.h"

namespace weir::decide {

Place::Place(Value value, std::shared_ptr<const Trail> trail)
    : value_(std::move(value)), trail_(std::move(trail)) {}

Place Place::parse(std::string_view json) try {
  return {jinja::read_json(std::string(json)), nullptr};
} catch (const Error& error) {
  decide::refuse({}, "json_invalid", error.what());
}

Place Place::operator[](std::string_view key) const {
  expect(Value::Kind::dict, "dict_type", "an object");
  return child(value_[key], std::string(key));
}

std::vector<Place> Place::members() const {
  expect(Value::Kind::dict, "dict_type", "an object");
  std::vector<Place> members;
  if (!*this) return members;
  for (const auto& [key, value] : value_.dict()) {
    members.push_back(child(value, std::string(key.bytes())));
  }
  return members;
}

std::vector<Place> Place::items() const {
  expect(Value::Kind::list, "list_type", "an array");
  std::vector<Place> items;
  if (!*this) return items;
  for (const Value& item : value_.items()) {
    items.push_back(child(item, static_cast<int>(items.size())));
  }
  return items;
}

const Place& Place::required() const {
  if (!*this) refuse("missing", "is required");
  return *this;
}

std::string_view Place::string() const {
  required().expect(Value::Kind::string, "string_type", "a string");
  return value_.bytes();
}

Place Place::child(const Value& value, Step step) const {
  return {value, std::make_shared<const Trail>(Trail{trail_, std::move(step)})};
}

DecisionError::Location Place::location() const {
  DecisionError::Location location;
  for (const Trail* trail = trail_.get(); trail; trail = trail->parent.get()) {
    location.insert(location.begin(), trail->step);
  }
  return location;
}

void Place::expect(Value::Kind kind, const char* type, std::string_view name) const {
  if (*this && !value_.is(kind)) refuse(type, "must be ", name);
}

}  // namespace weir::decide
