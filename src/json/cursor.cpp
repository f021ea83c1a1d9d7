#include "json/cursor.h"

#include <algorithm>
#include <cmath>

namespace weir::json {

using Kind = Json::Kind;

Cursor::Cursor(std::shared_ptr<Document> document)
    : document_(std::move(document)), value_(&document_->root()) {}

Cursor Cursor::child(const Json& value, FieldPath::value_type name) const {
  Cursor next = *this;
  next.value_ = &value;
  next.step_ = std::make_shared<const Step>(Step{step_, std::move(name)});
  return next;
}

FieldPath Cursor::path() const {
  FieldPath path;
  for (const Step* step = step_.get(); step; step = step->parent.get()) path.push_back(step->name);
  std::ranges::reverse(path);
  return path;
}

const std::string& Cursor::key() const { return std::get<std::string>(step_->name); }

Cursor Cursor::operator[](std::string_view key) const {
  if (*this) expect(Kind::object);
  const Json& member = value()[key];
  document_->on_read(value(), member);
  return child(member, std::string(key));
}

std::vector<Cursor> Cursor::members() const {
  if (*this) expect(Kind::object);
  std::vector<Cursor> members;
  for (const Json& member : value().items()) {
    members.push_back(child(member, value().keys()[members.size()]));
  }
  return members;
}

std::vector<Cursor> Cursor::items() const {
  if (*this) expect(Kind::array);
  std::vector<Cursor> items;
  items.reserve(value().items().size());
  for (const Json& item : value().items()) {
    items.push_back(child(item, static_cast<int>(items.size())));
  }
  return items;
}

const Cursor& Cursor::required() const {
  if (!*this) fail({"missing", "is required"});
  return *this;
}

const Json& Cursor::object() const { return expect(Kind::object); }
const std::string& Cursor::text() const { return expect(Kind::string).text(); }
bool Cursor::boolean() const { return expect(Kind::boolean).truthy(); }
double Cursor::number() const { return expect(Kind::number).number(); }

const std::string& Cursor::one_of(std::span<const std::string_view> choices) const {
  if (std::ranges::count(choices, text()) > 0) return text();
  std::string list;
  for (const std::string_view& choice : choices) {
    list += concat(list.empty() ? "" : &choice == &choices.back() ? " or " : ", ", choice);
  }
  refuse("must be ", list, ", not ", quote(text()));
}

std::int64_t Cursor::integer(std::int64_t min, std::int64_t max) const {
  std::optional<std::int64_t> whole = value().integer<std::int64_t>();
  if (const double real = number(); !whole && real == std::floor(real) && std::abs(real) < 0x1p63) {
    whole = static_cast<std::int64_t>(real);
  }
  if (whole && *whole >= min && *whole <= max) return *whole;
  refuse_number(concat("a whole number from ", min, " to ", max));
}

std::optional<bool> Cursor::optional_boolean() const {
  return *this ? std::optional(boolean()) : std::nullopt;
}

std::optional<double> Cursor::optional_number() const {
  return *this ? std::optional(number()) : std::nullopt;
}

std::optional<int> Cursor::optional_int(int min, int max) const {
  if (!*this) return std::nullopt;
  if (max < INT_MAX) return static_cast<int>(integer(min, max));
  const double real = std::min<double>(number(), INT_MAX);
  if (real == std::floor(real) && real >= min) return static_cast<int>(real);
  refuse_number(concat("a whole number, ", min, " or more"));
}

void Cursor::fail(const Fault& fault) const {
  std::rethrow_exception(document_->error(*this, fault));
}

void Cursor::refuse_number(const std::string& expected) const {
  fail({"value_error", concat("must be ", expected, ", not ", number()), expected});
}

const Json& Cursor::expect(Kind kind) const {
  if (required().value().kind() == kind) return value();
  // By Kind.
  constexpr std::pair<const char*, const char*> types[] = {
      {"none_type", "null"},       {"bool_type", "a boolean"}, {"float_type", "a number"},
      {"string_type", "a string"}, {"list_type", "an array"},  {"dict_type", "an object"}};
  const auto [code, name] = types[static_cast<int>(kind)];
  const char* expected = kind == Kind::boolean ? "true or false" : name;
  const char* found = types[static_cast<int>(value().kind())].second;
  fail({code, concat("must be ", expected, ", not ", found), expected});
}

}  // namespace weir::json
