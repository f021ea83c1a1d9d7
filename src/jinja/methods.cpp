#include <algorithm>

#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace weir::jinja {
namespace {

using Self = const Value&;
using Args = const Arguments&;

struct Method {
  std::string_view name;
  Value (*call)(Self, Args);
};

template <Ends ends>
Value strip(Self self, Args args) {
  return self.text().slice(stripped(self.bytes(), ends, args.get(0)));
}

template <Case wanted>
Value in_case(Self self, Args /*args*/) {
  return change_case(self.text(), wanted);
}

template <bool from_right>
Value split_at(Self self, Args args) {
  return split(self.text(), args.get(0, "sep"), args.integer(1, "maxsplit", -1), from_right);
}

/// The part of the string that a method's optional `start` and `end` select.
Value window(Self self, Args args) {
  return args.positional.size() > 1 ? slice(self, args.get(1), args.get(2), {}) : self;
}

bool has_affix(std::string_view text, const Value& affix, Ends end) {
  Budget::spend_bytes(affix.bytes().size());
  return end == Ends::left ? text.starts_with(affix.bytes()) : text.ends_with(affix.bytes());
}

template <Ends end>
Value has_any_affix(Self self, Args args) {
  const Value text = window(self, args);
  if (!args.get(0).is_sequence()) return has_affix(text.bytes(), args.get(0), end);
  const List& affixes = args.get(0).items();
  return std::any_of(affixes.begin(), affixes.end(),
                     [&](const Value& affix) { return has_affix(text.bytes(), affix, end); });
}

template <Ends end>
Value remove_affix(Self self, Args args) {
  if (!has_affix(self.bytes(), args.get(0), end)) return self;
  const std::size_t size = self.bytes().size();
  const std::size_t cut = args.get(0).bytes().size();
  return self.text().slice(end == Ends::left ? Span{cut, size} : Span{0, size - cut});
}

template <bool from_right>
Value find(Self self, Args args) {
  const auto skipped =
      static_cast<std::int64_t>(length(slice(self, {}, args.integer(1, {}, 0), {})));
  const Value text = window(self, args);
  if (args.get(0).bytes().empty()) return skipped + (from_right ? length(text) : 0);
  const List parts = split(text.text(), args.get(0), 1, from_right);
  return parts.size() == 1 ? -1 : skipped + static_cast<std::int64_t>(length(parts[0]));
}

template <bool from_right>
Value partition(Self self, Args args) {
  List parts = split(self.text(), args.get(0).text(), 1, from_right);
  if (parts.size() == 2) {
    const std::size_t at = parts[0].bytes().size();
    parts.insert(parts.begin() + 1, self.text().slice({at, at + args.get(0).bytes().size()}));
  } else {
    parts.insert(from_right ? parts.begin() : parts.end(), 2, "");
  }
  return {std::move(parts), Value::Kind::tuple};
}

Value count_in_string(Self self, Args args) {
  const Value text = window(self, args);
  if (args.get(0).bytes().empty()) return length(text) + 1;
  return split(text.text(), args.get(0), -1, false).size() - 1;
}

Value index_in_string(Self self, Args args) {
  Value index = find<false>(self, args);
  if (index.integer() < 0) fault("the string does not hold ", quote(args.get(0).bytes()));
  return index;
}

constexpr Method string_methods[] = {
    {"startswith", has_any_affix<Ends::left>},
    {"endswith", has_any_affix<Ends::right>},
    {"split", split_at<false>},
    {"rsplit", split_at<true>},
    {"strip", strip<Ends::both>},
    {"lstrip", strip<Ends::left>},
    {"rstrip", strip<Ends::right>},
    {"removeprefix", remove_affix<Ends::left>},
    {"removesuffix", remove_affix<Ends::right>},
    {"lower", in_case<Case::lower>},
    {"upper", in_case<Case::upper>},
    {"capitalize", in_case<Case::capitalised>},
    {"title", in_case<Case::python_title>},
    {"find", find<false>},
    {"rfind", find<true>},
    {"index", index_in_string},
    {"count", count_in_string},
    {"partition", partition<false>},
    {"rpartition", partition<true>},
    {"format", [](Self self, Args args) { return brace_format(self.text(), args); }},
    {"join",
     [](Self self, Args args) -> Value { return join(self.text(), iterate(args.get(0)).items()); }},
    {"replace",
     [](Self self, Args args) -> Value {
       return replace(self.text(), args.get(0).bytes(), args.get(1).text(),
                      args.integer(2, "count", -1));
     }},
    {"splitlines",
     [](Self self, Args args) -> Value {
       return split_lines(self.text(), args.get(0, "keepends").truthy());
     }},
    {"isdigit",
     [](Self self, Args) -> Value {
       Budget::spend_bytes(4 * self.bytes().size());
       return self.truthy() && self.bytes().find_first_not_of("0123456789") == npos;
     }},
    {"isspace",
     [](Self self, Args) -> Value {
       return self.truthy() && stripped(self.bytes(), Ends::right).end == 0;
     }},
};

constexpr Method dict_methods[] = {
    {"get",
     [](Self self, Args args) {
       if (const Value* found = self.dict().find(args.get(0))) return *found;
       return args.positional.size() > 1 ? args.get(1) : Value::none();
     }},
    {"items", [](Self self, Args) { return pairs_of(self.dict()); }},
    {"keys", [](Self self, Args) { return iterate(self); }},
    {"values",
     [](Self self, Args) -> Value {
       List values;
       for (const auto& entry : self.dict()) values.push_back(entry.second);
       return values;
     }},
    {"copy", [](Self self, Args) { return self; }},
};

constexpr Method list_methods[] = {
    {"count",
     [](Self self, Args args) -> Value {
       return std::count(self.items().begin(), self.items().end(), args.get(0));
     }},
    {"index",
     [](Self self, Args args) -> Value {
       const auto found = std::find(self.items().begin(), self.items().end(), args.get(0));
       if (found == self.items().end()) fault("the list does not hold that item");
       return found - self.items().begin();
     }},
    {"copy", [](Self self, Args) { return self; }},
};

constexpr Method loop_methods[] = {
    {"cycle",
     [](Self self, Args args) {
       if (args.positional.empty()) fault("a cycle has no items");
       return args.positional[self.loop_index() % args.positional.size()];
     }},
};

}  // namespace

Value find_method(const Value& self, std::string_view name) {
  const Method* method = self.is_string()             ? find_named(string_methods, name)
                         : self.is_dict()             ? find_named(dict_methods, name)
                         : self.is_sequence()         ? find_named(list_methods, name)
                         : self.is(Value::Kind::loop) ? find_named(loop_methods, name)
                                                      : nullptr;
  if (!method) return {};
  return Value::function([self, method](Args args) { return method->call(self, args); }, self);
}

}  // namespace weir::jinja
