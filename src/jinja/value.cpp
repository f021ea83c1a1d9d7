#include "jinja/value.h"

#include <algorithm>
#include <array>

#include "jinja/budget.h"

namespace weir::jinja {
namespace {

const Value undefined{};

constexpr std::size_t largest_unindexed = 16;

/// Puts a payload on the heap, and on the budget.
template <class Payload>
std::shared_ptr<void> hold(Payload payload, std::size_t bytes) {
  struct Held {
    Held(Payload&& from, std::size_t size) : holding(sizeof(Held) + size), value(std::move(from)) {}

    Budget::Holding holding;
    Payload value;
  };
  auto held = std::make_shared<Held>(std::move(payload), bytes);
  return {held, &held->value};
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.first);
           return other && *other == entry.second;
         });
}

}  // namespace

Value::Value(MarkedText text) : kind_(Kind::string) {
  const std::size_t bytes = text.size() + text.user_spans().size_bytes();
  object_ = hold(std::move(text), bytes);
}

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) contain(item);
  const std::size_t bytes = items.size() * sizeof(Value);
  object_ = hold(std::move(items), bytes);
}

Value::Value(Dict entries) : kind_(Kind::dict) {
  for (const auto& [key, value] : entries) {
    contain(key);
    contain(value);
  }
  const std::size_t bytes = entries.size() * sizeof(Dict::Entry);
  object_ = hold(std::move(entries), bytes);
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::long_integer(double nearest, std::string digits) {
  Value value = nearest;
  value.object_ = std::make_shared<std::string>(std::move(digits));
  return value;
}

Value Value::markup(MarkedText text) {
  Value value(std::move(text));
  value.integer_ = 1;
  return value;
}

Value Value::name_space(std::shared_ptr<Dict> attributes) {
  Value value;
  value.kind_ = Kind::name_space;
  value.object_ = std::move(attributes);
  return value;
}

Value Value::loop(const Value& list, std::size_t index) {
  Value value = list;
  value.kind_ = Kind::loop;
  value.integer_ = static_cast<std::int64_t>(index);
  return value;
}

Value Value::function(Function body) { return function(std::move(body), {}); }

Value Value::function(Function body, const Value& captured) {
  Value value;
  value.kind_ = Kind::function;
  value.contain(captured);
  value.object_ = hold(std::move(body), sizeof(Value));
  return value;
}

void Value::contain(const Value& part) {
  if (part.depth_ >= deepest) fault("a value nests too deeply");
  depth_ = std::max<std::uint8_t>(depth_, part.depth_ + 1);
}

void Value::expected(std::string_view what) const {
  fault("expected ", what, ", not ", type_name());
}

std::string_view Value::type_name() const {
  constexpr std::array names = {"an undefined value",
                                "none",
                                "a boolean",
                                "an integer",
                                "a float",
                                "a string",
                                "a list",
                                "a tuple",
                                "a dict",
                                "a namespace",
                                "a loop",
                                "a function"};
  return names[static_cast<std::size_t>(kind_)];
}

bool Value::truthy() const {
  if (is_number()) return real() != 0;
  if (is_string()) return !bytes().empty();
  if (is_sequence()) return !items().empty();
  if (is_dict()) return dict().size() != 0;
  return !is_nothing();
}

std::int64_t Value::integer() const {
  if (!is_integral()) expected("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) expected("a number");
  return is_integral() ? static_cast<double>(integer_) : real_;
}

const std::string* Value::long_digits() const {
  return is(Kind::real) ? static_cast<const std::string*>(object_.get()) : nullptr;
}

const MarkedText& Value::text() const {
  if (!is_string()) expected("a string");
  return *static_cast<const MarkedText*>(object_.get());
}

const List& Value::items() const {
  if (!is_sequence() && !is(Kind::loop)) expected("a list");
  return *static_cast<const List*>(object_.get());
}

const Dict& Value::dict() const {
  if (!is_dict()) expected("a dict");
  return *static_cast<const Dict*>(object_.get());
}

Dict& Value::attributes() const {
  if (!is(Kind::name_space)) expected("a namespace");
  return *static_cast<Dict*>(object_.get());
}

Value Value::call(const Arguments& arguments) const {
  if (!is(Kind::function)) expected("a function");
  return (*static_cast<const Function*>(object_.get()))(arguments);
}

const Value& Value::operator[](std::string_view key) const {
  const Value* value = is_dict() ? dict().find_string(key) : nullptr;
  return value ? *value : undefined;
}

bool Value::operator==(const Value& other) const {
  Budget::spend(1);
  if (is_integral() && other.is_integral()) return integer_ == other.integer_;
  if (is_number() && other.is_number()) return real() == other.real();
  if (kind_ != other.kind_) return false;
  if (object_ == other.object_) return true;
  if (is_string()) {
    Budget::spend_bytes(std::min(bytes().size(), other.bytes().size()));
    return bytes() == other.bytes();
  }
  if (is_sequence()) return items() == other.items();
  return is_dict() && equal_dicts(dict(), other.dict());
}

Dict::Dict(std::initializer_list<Entry> entries) {
  for (const auto& [key, value] : entries) set(key, value);
}

void Dict::set(Value key, Value value) {
  if (const auto found = position(key)) {
    entries_[*found].second = std::move(value);
    return;
  }
  entries_.emplace_back(std::move(key), std::move(value));
  if (size() <= largest_unindexed) return;
  for (std::size_t i = size() == largest_unindexed + 1 ? 0 : size() - 1; i < size(); ++i) {
    if (entries_[i].first.is_string()) index_.emplace(entries_[i].first.bytes(), i);
  }
}

const Value* Dict::find(const Value& key) const {
  const auto found = position(key);
  return found ? &entries_[*found].second : nullptr;
}

const Value* Dict::find_string(std::string_view key) const {
  const auto found = string_position(key);
  return found ? &entries_[*found].second : nullptr;
}

std::optional<std::size_t> Dict::position(const Value& key) const {
  if (key.is_string()) return string_position(key.bytes());
  for (std::size_t i = 0; i < size(); ++i) {
    if (entries_[i].first == key) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> Dict::string_position(std::string_view key) const {
  Budget::spend_bytes(key.size());
  if (size() > largest_unindexed) {
    const auto found = index_.find(key);
    return found == index_.end() ? std::nullopt : std::optional(found->second);
  }
  for (std::size_t i = 0; i < size(); ++i) {
    if (entries_[i].first.is_string() && entries_[i].first.bytes() == key) return i;
  }
  return std::nullopt;
}

const Value& Arguments::get(std::size_t position, std::string_view name) const {
  if (position < positional.size()) return positional[position];
  const Value* value = named.find_string(name);
  return value ? *value : undefined;
}

std::int64_t Arguments::integer(std::size_t position, std::string_view name,
                                std::int64_t otherwise) const {
  const Value& value = get(position, name);
  return value.is_nothing() ? otherwise : value.integer();
}

}  // namespace weir::jinja
