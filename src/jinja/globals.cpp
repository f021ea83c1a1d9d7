#include <ctime>

#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "os/process.h"

namespace weir::jinja {
namespace {

Value range(const Arguments& arguments) {
  constexpr std::size_t longest = 100'000;  // As in Jinja's sandbox.
  const bool has_start = arguments.positional.size() > 1;
  std::int64_t at = has_start ? arguments.get(0).integer() : 0;
  const std::int64_t stop = arguments.get(has_start ? 1 : 0).integer();
  const std::int64_t step = arguments.integer(2, {}, 1);
  if (step == 0) fault("a range's step is zero");
  List items;
  while (step > 0 ? at < stop : at > stop) {
    if (items.size() == longest) fault("a range has more than ", longest, " numbers");
    items.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return items;
}

Value strftime_now(const Arguments& arguments) {
  const std::string& format = arguments.get(0, "format").text().bytes();
  Budget::spend(100);
  Budget::spend_bytes(format.size());
  return MarkedText(system::format_time(format, std::time(nullptr), system::Zone::local),
                    !arguments.get(0, "format").text().user_spans().empty());
}

struct Global {
  std::string_view name;
  Value (*call)(const Arguments&);
};

constexpr Global globals[] = {
    {"dict", [](const Arguments& arguments) -> Value { return make_dict(arguments); }},
    {"raise_exception",
     [](const Arguments& arguments) -> Value {
       throw Raised{to_string(arguments.get(0, "message")).text().bytes()};
     }},
    {"range", range},
    {"strftime_now", strftime_now},
};

}  // namespace

Value find_global(std::string_view name) {
  const Global* global = find_named(globals, name);
  return global ? Value::function(global->call) : Value();
}

Dict make_dict(const Arguments& arguments) {
  const Value& source = arguments.get(0);
  const Value pairs = source.is_dict() ? pairs_of(source.dict()) : iterate(source);
  Dict dict;
  for (const Value& pair : pairs.items()) {
    if (pair.items().size() != 2) fault("a dict is made of pairs");
    dict.set(pair.items()[0], pair.items()[1]);
  }
  for (const auto& [name, value] : arguments.named) dict.set(name, value);
  return dict;
}

Value pairs_of(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict) pairs.emplace_back(List{key, value}, Value::Kind::tuple);
  return pairs;
}

}  // namespace weir::jinja
