#include "jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace weir::jinja {
namespace {

using Kind = Value::Kind;

[[noreturn]] void mismatch(std::string_view verb, const Value& left, const Value& right) {
  fault("cannot ", verb, ' ', left.type_name(), " and ", right.type_name());
}

Value real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::power) return std::pow(a, b);
  if (b == 0) fault("division by zero");
  if (op == Operator::divide) return a / b;
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return op == Operator::remainder ? rest : std::round((a - rest) / b);
}

Value integer_arithmetic(Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflow = false;
  if (op == Operator::add) {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::power && b >= 0) {
    // Past 64, only whether the exponent is odd can matter.
    for (auto i = std::min(b, 64 + b % 2); i > 0; --i) {
      overflow |= __builtin_mul_overflow(result, a, &result);
    }
  } else if (op == Operator::power || op == Operator::divide || b == 0) {
    return real_arithmetic(op, static_cast<double>(a), static_cast<double>(b));
  } else if (overflow = a == INT64_MIN && b == -1; !overflow) {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = op == Operator::remainder ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
  }
  if (overflow) fault("an integer passes 64 bits");
  return result;
}

Value concatenate(const Value& left, const Value& right) {
  MarkedText out;
  print(out, left);
  print(out, right);
  return out;
}

Value repeat(const Value& value, std::int64_t count) {
  if (!value.truthy()) return value;
  if (value.is_string()) {
    MarkedText out;
    for (; count > 0; --count) append(out, value.text());
    return out;
  }
  List items;
  for (; count > 0; --count) {
    items.insert(items.end(), value.items().begin(), value.items().end());
    Budget::check_room(items.size() * sizeof(Value));
    Budget::spend(value.items().size());
  }
  return {std::move(items), value.kind()};
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) {
    return integer_arithmetic(op, left.integer(), right.integer());
  }
  if (left.is_number() && right.is_number()) return real_arithmetic(op, left.real(), right.real());
  if (op == Operator::add) {
    if (left.is_string() && right.is_string()) {
      if (!left.is_markup() && !right.is_markup()) return concatenate(left, right);
      return Value::markup(concatenate(escaped(left), escaped(right)).text());
    }
    if (!left.is_sequence() || left.kind() != right.kind()) mismatch("add", left, right);
    List items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return {std::move(items), left.kind()};
  }
  if (op == Operator::multiply) {
    if (left.is_string() || left.is_sequence()) return repeat(left, right.integer());
    if (right.is_string() || right.is_sequence()) return repeat(right, left.integer());
  }
  if (op == Operator::remainder && left.is_string()) {
    return percent_format(left.text(), right.is(Kind::tuple) ? right.items() : List{right});
  }
  mismatch("compute with", left, right);
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return search(container.bytes(), item.bytes()) != std::string::npos;
  if (container.is_dict()) return container.dict().find(item) != nullptr;
  const Value all = iterate(container);
  return std::find(all.items().begin(), all.items().end(), item) != all.items().end();
}

Value loop_attribute(const Value& loop, std::string_view name) {
  const List& items = loop.items();
  const std::size_t index = loop.loop_index();
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "first") return index == 0;
  if (name == "last") return index + 1 == items.size();
  if (name == "length") return items.size();
  if (name == "revindex") return items.size() - index;
  if (name == "revindex0") return items.size() - index - 1;
  if (name == "previtem" && index > 0) return items[index - 1];
  if (name == "nextitem" && index + 1 < items.size()) return items[index + 1];
  if (name == "depth" || name == "depth0") return name == "depth" ? 1 : 0;
  return find_method(loop, name);
}

/// The positions that a slice takes: `count` of them, from `first`.
struct Stride {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;
};

Stride resolve(std::int64_t size, const Value& start, const Value& stop, const Value& stride) {
  const std::int64_t step =
      stride.is_nothing() ? 1 : std::clamp(stride.integer(), -size - 1, size + 1);
  if (step == 0) fault("a slice's step is zero");
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = size + low;
  const auto bound = [&](const Value& given, std::int64_t otherwise) {
    if (given.is_nothing()) return otherwise;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), low, high);
  };
  const std::int64_t first = bound(start, step > 0 ? low : high);
  const std::int64_t distance = bound(stop, step > 0 ? high : low) - first;
  return {first, step, std::max<std::int64_t>(0, (distance + step + (step > 0 ? -1 : 1)) / step)};
}

}  // namespace

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate: return concatenate(left, right);
    case Operator::equal: return left == right;
    case Operator::not_equal: return left != right;
    case Operator::less: return less(left, right);
    case Operator::less_equal: return less(left, right) || left == right;
    case Operator::greater: return less(right, left);
    case Operator::greater_equal: return less(right, left) || left == right;
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
    default: return arithmetic(op, left, right);
  }
}

bool less(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.real() < right.real();
  if (left.is_string() && right.is_string()) {
    Budget::spend_bytes(left.bytes().size());
    return left.bytes() < right.bytes();
  }
  if (!left.is_sequence() || left.kind() != right.kind()) mismatch("order", left, right);
  const List& a = left.items();
  const List& b = right.items();
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
  return in_b != b.end() && (in_a == a.end() || less(*in_a, *in_b));
}

std::size_t length(const Value& value) {
  if (value.is_string()) return count_characters(value.bytes());
  if (value.is_dict()) return value.dict().size();
  return value.is_defined() ? value.items().size() : 0;
}

Value iterate(const Value& value) {
  if (value.is_sequence()) return value;
  List items;
  if (value.is_dict()) {
    for (const auto& entry : value.dict()) items.push_back(entry.first);
  } else if (value.is_string()) {
    for_each_character(value.bytes(),
                       [&](char32_t, Span span) { items.emplace_back(value.text().slice(span)); });
  } else if (value.is_defined()) {
    fault("cannot loop over ", value.type_name());
  }
  return items;
}

Value get_attribute(const Value& value, std::string_view name) {
  if (value.is(Kind::loop)) return loop_attribute(value, name);
  if (value.is(Kind::name_space)) {
    const Value* found = value.attributes().find_string(name);
    return found ? *found : Value();
  }
  Value method = find_method(value, name);
  return method.is_defined() ? method : value[name];
}

Value get_item(const Value& value, const Value& key) {
  if (const Value* found = value.is_dict() ? value.dict().find(key) : nullptr) return *found;
  if (key.is_string()) return get_attribute(value, key.bytes());
  if (!key.is_integral() || !(value.is_sequence() || value.is_string())) return {};
  const auto size = static_cast<std::int64_t>(length(value));
  const std::int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  return value.is_string() ? slice(value, index, index + 1, {}) : value.items()[index];
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.is_string()) {
    const Stride stride = resolve(static_cast<std::int64_t>(length(value)), start, stop, step);
    if (stride.step == 1) {
      return value.text().slice(locate_characters(value.bytes(), stride.first, stride.count));
    }
    const std::vector<std::size_t> offsets = character_offsets(value.bytes());
    MarkedText out;
    for (std::int64_t i = 0, at = stride.first; i < stride.count; ++i, at += stride.step) {
      append(out, value.text(), {offsets[at], offsets[at + 1]});
    }
    return out;
  }
  if (!value.is_sequence()) fault("cannot slice ", value.type_name());
  const Stride stride = resolve(std::ssize(value.items()), start, stop, step);
  List items;
  for (std::int64_t i = 0; i < stride.count; ++i) {
    items.push_back(value.items()[stride.first + i * stride.step]);
  }
  return {std::move(items), value.kind()};
}

}  // namespace weir::jinja
