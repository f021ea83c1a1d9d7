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

template <Kind kind>
bool is_kind(Self self, Args /*args*/) {
  return self.is(kind);
}

template <Operator op>
bool compares(Self self, Args args) {
  return apply(op, self, args.get(0)).truthy();
}

/// Jinja's undefined value has a length, and can be looped over.
bool is_container(Self self, Args /*args*/) {
  return self.is_string() || self.is_sequence() || self.is_dict() || !self.is_defined();
}

bool divides(const Value& divisor, Self self) {
  return !apply(Operator::remainder, self, divisor).truthy();
}

template <Case wanted, Case other>
bool is_in_case(Self self, Args /*args*/) {
  const Value text = to_string(self);
  return change_case(text.text(), wanted).bytes() == text.bytes() &&
         change_case(text.text(), other).bytes() != text.bytes();
}

struct Test {
  std::string_view name;
  bool (*call)(Self, Args);
};

constexpr Test tests[] = {
    {"defined", [](Self self, Args) { return self.is_defined(); }},
    {"undefined", is_kind<Kind::undefined>},
    {"none", is_kind<Kind::none>},
    {"string", is_kind<Kind::string>},
    {"mapping", is_kind<Kind::dict>},
    {"iterable", is_container},
    {"sequence", is_container},
    {"true", [](Self self, Args) { return self.is(Kind::boolean) && self.truthy(); }},
    {"false", [](Self self, Args) { return self.is(Kind::boolean) && !self.truthy(); }},
    {"boolean", is_kind<Kind::boolean>},
    {"number", [](Self self, Args) { return self.is_number(); }},
    {"integer", [](Self self, Args) { return self.is(Kind::integer) || self.long_digits(); }},
    {"float", [](Self self, Args) { return self.is(Kind::real) && !self.long_digits(); }},
    {"callable", [](Self self, Args) { return self.is(Kind::function) || !self.is_defined(); }},
    {"even", [](Self self, Args) { return divides(2, self); }},
    {"odd", [](Self self, Args) { return !divides(2, self); }},
    {"divisibleby", [](Self self, Args args) { return divides(args.get(0), self); }},
    {"lower", is_in_case<Case::lower, Case::upper>},
    {"upper", is_in_case<Case::upper, Case::lower>},
    {"sameas",
     [](Self self, Args args) { return self.is(args.get(0).kind()) && self == args.get(0); }},
    {"in", compares<Operator::in>},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::not_equal>},
    {"ne", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"le", compares<Operator::less_equal>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"ge", compares<Operator::greater_equal>},
};

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  const Test* test = find_named(tests, name);
  if (!test) fault("the test ", quote(name), " is not supported");
  Budget::spend(1);
  return test->call(value, arguments);
}

}  // namespace weir::jinja
