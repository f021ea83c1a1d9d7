#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/marked_text.h"

namespace weir::jinja {

using text::MarkedText;
using text::Span;

class Value;
class Dict;
struct Arguments;
using List = std::vector<Value>;
using Function = std::function<Value(const Arguments&)>;

/// A Python value. All but a namespace are immutable, as in Jinja's sandbox, so copies share.
/// An accessor throws if the value is of another kind.
class Value {
 public:
  enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    dict,
    name_space,
    loop,
    function,
  };

  /// How deeply values may nest. This bounds every recursion over them.
  static constexpr int deepest = 200;

  Value() = default;
  Value(std::same_as<bool> auto truth) : kind_(Kind::boolean), integer_(truth) {}
  template <std::integral Integer>
  requires(!std::same_as<Integer, bool>) Value(Integer number)
      : kind_(Kind::integer), integer_(static_cast<std::int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(MarkedText text);
  Value(std::string text) : Value(MarkedText(std::move(text))) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items, Kind kind = Kind::list);
  Value(Dict entries);

  static Value none();
  /// An integer past 64 bits: it computes as a float, and prints as its digits.
  static Value long_integer(double nearest, std::string digits);
  /// A string from `safe` or `escape`. To add it to another with `+` escapes that one for HTML.
  static Value markup(MarkedText text);
  static Value name_space(std::shared_ptr<Dict> attributes);
  static Value loop(const Value& list, std::size_t index);
  static Value function(Function body);
  /// `captured` is a value that the function holds on to.
  static Value function(Function body, const Value& captured);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return kind_ != Kind::undefined; }
  bool is_nothing() const { return kind_ <= Kind::none; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_string() const { return is(Kind::string); }
  bool is_markup() const { return is_string() && integer_ != 0; }
  bool is_sequence() const { return is(Kind::list) || is(Kind::tuple); }
  bool is_dict() const { return is(Kind::dict); }

  std::string_view type_name() const;
  bool truthy() const;

  std::int64_t integer() const;
  double real() const;                     ///< Of any number.
  const std::string* long_digits() const;  ///< Null unless this is a long integer.
  const MarkedText& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const List& items() const;  ///< Of a list, a tuple, or what a loop runs over.
  std::size_t loop_index() const { return static_cast<std::size_t>(integer_); }
  const Dict& dict() const;
  Dict& attributes() const;  ///< Of a namespace.
  Value call(const Arguments& arguments) const;

  /// A dict's value for a key, and undefined if there is none or this is no dict.
  const Value& operator[](std::string_view key) const;

  /// Python's ==.
  bool operator==(const Value& other) const;

 private:
  void contain(const Value& part);
  [[noreturn]] void expected(std::string_view what) const;

  Kind kind_ = Kind::undefined;
  std::uint8_t depth_ = 0;
  union {
    std::int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<void> object_;
};

/// Keeps its keys in the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<Entry> entries);

  void set(Value key, Value value);

  /// Null if there is no such key.
  const Value* find(const Value& key) const;
  const Value* find_string(std::string_view key) const;

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::optional<std::size_t> position(const Value& key) const;
  std::optional<std::size_t> string_position(std::string_view key) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, std::size_t> index_;  ///< Of string keys, once it is large.
};

struct Arguments {
  List positional;
  Dict named;

  /// The parameter at this position or of this name, and undefined if it was not given.
  const Value& get(std::size_t position, std::string_view name = {}) const;

  /// The same for an integer, where none also means `otherwise`.
  std::int64_t integer(std::size_t position, std::string_view name, std::int64_t otherwise) const;
};

/// The entry of a table of built-ins that has this name, or null.
template <class Entry, std::size_t size>
const Entry* find_named(const Entry (&table)[size], std::string_view name) {
  for (const Entry& entry : table) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

}  // namespace weir::jinja
