#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace weir::jinja {
namespace {

using Kind = Value::Kind;
using Self = const Value&;
using Args = const Arguments&;

/// For a parameter that can only be given by name.
constexpr std::size_t by_name = SIZE_MAX;

// Numbers.

/// All of a string, as a number.
template <class Number>
std::optional<Number> read_number(const Value& text) {
  Budget::spend_bytes(text.bytes().size());
  const Span span = stripped(text.bytes(), Ends::both);
  const char* begin = text.bytes().data() + span.begin;
  const char* end = text.bytes().data() + span.end;
  if (begin != end && *begin == '+') ++begin;
  Number number{};
  const auto [stop, error] = std::from_chars(begin, end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> as_real(Self self) {
  if (self.is_string()) return read_number<double>(self);
  return self.is_number() || !self.is_defined() ? std::optional(self.real()) : std::nullopt;
}

Value otherwise(const Value& given, const Value& fallback) {
  return given.is_defined() ? given : fallback;
}

Value to_float(Self self, Args args) {
  const auto number = as_real(self);
  return number ? *number : otherwise(args.get(0, "default"), 0.0);
}

Value to_int(Self self, Args args) {
  if (self.is_integral()) return self.integer();
  if (self.long_digits()) return self;
  if (const auto exact = self.is_string() ? read_number<std::int64_t>(self) : std::nullopt) {
    return *exact;
  }
  const auto number = as_real(self);
  if (number && std::abs(*number) < 0x1p63) return static_cast<std::int64_t>(*number);
  return otherwise(args.get(0, "default"), 0);
}

Value round_number(Self self, Args args) {
  const auto digits =
      static_cast<int>(std::clamp<std::int64_t>(args.integer(0, "precision", 0), -99, 99));
  const Value method = otherwise(args.get(1, "method"), "common");
  const double scale = std::pow(10.0, digits);
  double number = self.real();
  if (method == "ceil") return std::ceil(number * scale) / scale;
  if (method == "floor") return std::floor(number * scale) / scale;
  if (digits < 0) return std::nearbyint(number * scale) / scale;
  if (self.is_integral()) return self.integer();
  std::array<char, 512> text;  // Rounding the decimal digits is exact, where scaling is not.
  const char* end =
      std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed, digits).ptr;
  std::from_chars(text.data(), end, number);
  return number;
}

// Strings.

template <Case wanted>
Value text_in_case(Self self, Args /*args*/) {
  return change_case(to_string(self).text(), wanted);
}

Value trim(Self self, Args args) {
  Value text = to_string(self);
  const Span rest = stripped(text.bytes(), Ends::both, args.get(0, "chars"));
  return rest.end - rest.begin == text.bytes().size() ? text : text.text().slice(rest);
}

Value replace_text(Self self, Args args) {
  return replace(to_string(self).text(), to_string(args.get(0, "old")).bytes(),
                 to_string(args.get(1, "new")).text(), args.integer(2, "count", -1));
}

/// An indent given as a string, or as a number of spaces.
Value indentation(const Value& width) {
  return width.is_string() ? width : apply(Operator::multiply, " ", width.integer());
}

Value indent(Self self, Args args) {
  const Value margin = indentation(otherwise(args.get(0, "width"), 4));
  const bool first = args.get(1, "first").truthy();
  const bool blank = args.get(2, "blank").truthy();
  const List lines = split_lines(apply(Operator::add, self, "\n").text(), false);
  MarkedText out;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) out.append("\n");
    if (is_first ? first : blank || line.truthy()) print(out, margin);
    print(out, line);
  }
  return out;
}

Value truncate(Self self, Args args) {
  const auto max = std::clamp<std::int64_t>(args.integer(0, "length", 255), 0, INT32_MAX);
  const Value end = otherwise(args.get(2, "end"), "...");
  if (static_cast<std::int64_t>(length(self)) - max <= args.integer(3, "leeway", 5)) return self;
  Value kept = slice(self, {}, max - static_cast<std::int64_t>(length(end)), {});
  if (!args.get(1, "killwords").truthy()) kept = split(kept.text(), " ", 1, true).front();
  return apply(Operator::add, kept, end);
}

Value escape_html(Self self, Args /*args*/) { return escaped(self); }

/// transformers' own, which is `json.dumps`.
Value tojson(Self self, Args args) {
  JsonStyle style{.ensure_ascii = args.get(0, "ensure_ascii").truthy(),
                  .sort_keys = args.get(3, "sort_keys").truthy()};
  const auto plain = [](const Value& text) {
    // These bytes lose their marks, so a user's must not come this way.
    if (!text.text().user_spans().empty()) fault("tojson's spacing must be the template's own");
    return text.text().bytes();
  };
  if (const Value& width = args.get(1, "indent"); !width.is_nothing()) {
    style.indent = plain(indentation(width));
    style.item_separator = ",";
  }
  if (const Value& separators = args.get(2, "separators"); !separators.is_nothing()) {
    style.item_separator = plain(get_item(separators, 0));
    style.key_separator = plain(get_item(separators, 1));
  }
  return to_json(self, style);
}

// Sequences.

/// Follows a path such as "function.name". With no path, the item itself.
Value attribute_of(Value item, const Value& path) {
  Budget::spend(1);
  if (!path.is_string()) return path.is_nothing() ? item : get_item(item, path);
  for (const Value& name : split(path.text(), ".", -1, false)) {
    if (!item.is_defined()) fault("an item has no ", quote(path.bytes()));
    const auto index = read_number<std::int64_t>(name);
    item = get_item(item, index ? *index : name);
  }
  return item;
}

Value attributes_of(Self self, const Value& path) {
  const Value all = iterate(self);
  List found;
  for (const Value& item : all.items()) found.push_back(attribute_of(item, path));
  return found;
}

struct Keyed {
  Value key;
  Value item;

  bool operator<(const Keyed& other) const { return less(key, other.key); }
};

/// Each item, with what it is ordered or told apart by.
std::vector<Keyed> keyed(Self self, const Value& case_sensitive, const Value& path) {
  const Value all = iterate(self);
  std::vector<Keyed> out;
  for (const Value& item : all.items()) {
    Value key = attribute_of(item, path);
    if (key.is_string() && !case_sensitive.truthy()) key = change_case(key.text(), Case::lower);
    if (key.is(Kind::real) && std::isnan(key.real())) fault("nan has no order");
    out.push_back({std::move(key), item});
  }
  return out;
}

Value sorted(std::vector<Keyed> all, const Value& descending) {
  if (descending.truthy()) {
    std::stable_sort(all.rbegin(), all.rend());
  } else {
    std::stable_sort(all.begin(), all.end());
  }
  List items;
  for (Keyed& one : all) items.push_back(std::move(one.item));
  return items;
}

Value sort(Self self, Args args) {
  return sorted(keyed(self, args.get(1, "case_sensitive"), args.get(2, "attribute")),
                args.get(0, "reverse"));
}

Value dictsort(Self self, Args args) {
  const int by = args.get(1, "by") == "value" ? 1 : 0;
  return sorted(keyed(pairs_of(self.dict()), args.get(0, "case_sensitive"), by),
                args.get(2, "reverse"));
}

template <bool greatest>
Value extreme(Self self, Args args) {
  const auto all = keyed(self, args.get(0, "case_sensitive"), args.get(1, "attribute"));
  if (all.empty()) return {};
  return (greatest ? std::max_element(all.begin(), all.end())
                   : std::min_element(all.begin(), all.end()))
      ->item;
}

Value unique(Self self, Args args) {
  Dict seen;
  List items;
  for (const Keyed& one : keyed(self, args.get(0, "case_sensitive"), args.get(1, "attribute"))) {
    if (seen.find(one.key)) continue;
    seen.set(one.key, {});
    items.push_back(one.item);
  }
  return items;
}

/// The arguments for a filter or a test that the first `count` of these have named.
Arguments after(std::size_t count, Args args) {
  Budget::spend(args.positional.size() + args.named.size());
  count = std::min(count, args.positional.size());
  return {{args.positional.begin() + static_cast<std::ptrdiff_t>(count), args.positional.end()},
          args.named};
}

Value map(Self self, Args args) {
  if (!self.truthy()) return List();
  const Value all = iterate(self);
  const Arguments rest = after(1, args);
  List items;
  for (const Value& item : all.items()) {
    items.push_back(args.positional.empty()
                        ? otherwise(attribute_of(item, args.get(by_name, "attribute")),
                                    args.get(by_name, "default"))
                        : apply_filter(args.get(0).bytes(), item, rest));
  }
  return items;
}

template <bool keep, bool by_attribute>
Value select(Self self, Args args) {
  if (!self.truthy()) return List();
  const Value all = iterate(self);
  const Value& test = args.get(by_attribute ? 1 : 0);
  const Arguments rest = after(by_attribute ? 2 : 1, args);
  List items;
  for (const Value& item : all.items()) {
    const Value subject = attribute_of(item, by_attribute ? args.get(0) : Value());
    const bool passes =
        test.is_defined() ? apply_test(test.bytes(), subject, rest) : subject.truthy();
    if (passes == keep) items.push_back(item);
  }
  return items;
}

Value sum(Self self, Args args) {
  const Value terms = attributes_of(self, args.get(0, "attribute"));
  Value total = otherwise(args.get(1, "start"), 0);
  for (const Value& term : terms.items()) total = apply(Operator::add, total, term);
  return total;
}

Value join_items(Self self, Args args) {
  return join(to_string(args.get(0, "d")).text(),
              attributes_of(self, args.get(1, "attribute")).items());
}

Value with_default(Self self, Args args) {
  const bool missing = args.get(1, "boolean").truthy() ? !self.truthy() : !self.is_defined();
  if (!missing) return self;
  return args.positional.empty() ? otherwise(args.get(0, "default_value"), "") : args.get(0);
}

Value size_of(Self self, Args /*args*/) { return length(self); }

Value as_string(Self self, Args /*args*/) { return to_string(self); }

struct Filter {
  std::string_view name;
  Value (*call)(Self, Args);
};

constexpr Filter filters[] = {
    {"trim", trim},
    {"length", size_of},
    {"count", size_of},
    {"tojson", tojson},
    {"string", as_string},
    {"safe", [](Self self, Args) { return Value::markup(to_string(self).text()); }},
    {"default", with_default},
    {"d", with_default},
    {"items", [](Self self, Args) { return self.is_defined() ? pairs_of(self.dict()) : List(); }},
    {"list", [](Self self, Args) -> Value { return iterate(self).items(); }},
    {"first", [](Self self, Args) { return get_item(iterate(self), 0); }},
    {"last", [](Self self, Args) { return get_item(iterate(self), -1); }},
    {"reverse",
     [](Self self, Args) { return slice(self.is_string() ? self : iterate(self), {}, {}, -1); }},
    {"join", join_items},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", dictsort},
    {"unique", unique},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"sum", sum},
    {"lower", text_in_case<Case::lower>},
    {"upper", text_in_case<Case::upper>},
    {"capitalize", text_in_case<Case::capitalised>},
    {"title", text_in_case<Case::jinja_title>},
    {"replace", replace_text},
    {"indent", indent},
    {"truncate", truncate},
    {"escape", escape_html},
    {"e", escape_html},
    {"format",
     [](Self self, Args args) { return percent_format(to_string(self).text(), args.positional); }},
    {"int", to_int},
    {"float", to_float},
    {"round", round_number},
    {"abs",
     [](Self self, Args) { return self.real() < 0 ? apply(Operator::subtract, 0, self) : self; }},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  const Filter* filter = find_named(filters, name);
  if (!filter) fault("the filter ", quote(name), " is not supported");
  // `map` can name itself, once for each argument, on a string's characters without end.
  if (arguments.positional.size() > 64) fault("a filter has too many arguments");
  Budget::spend(2);
  return filter->call(value, arguments);
}

}  // namespace weir::jinja
