#include "jinja/evaluator.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/printing.h"
#include "os/system.h"

namespace weir::jinja {
namespace {

constexpr int deepest_recursion = 600;

/// The variables of the template, of one round of a loop, or of one call of a macro.
struct Scope {
  std::shared_ptr<Scope> parent;
  std::vector<std::pair<std::string_view, Value>> variables;

  Value* find(std::string_view name) {
    Budget::spend_bytes(variables.size() * (4 + name.size() / 4));
    for (auto& [known, value] : variables) {
      if (known == name) return &value;
    }
    return nullptr;
  }

  void set(std::string_view name, Value value) {
    if (Value* known = find(name)) {
      *known = std::move(value);
    } else {
      variables.emplace_back(name, std::move(value));
    }
  }
};

/// Gives a variable another value for as long as this lives.
template <class Type>
class Temporarily {
 public:
  Temporarily(Type& variable, Type value)
      : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  ~Temporarily() { variable_ = std::move(before_); }

 private:
  Type& variable_;
  Type before_;
};

class Evaluator {
 public:
  explicit Evaluator(const Dict& variables) : variables_(variables) {}

  /// Namespaces can hold each other, in rings or in long chains. Emptying them all frees both.
  ~Evaluator() {
    for (const auto& space : namespaces_) space->attributes = {};
  }

  int line() const { return line_; }

  MarkedText capture(const Block& block) {
    MarkedText text;
    const Temporarily output(out_, &text);
    run(block);
    return text;
  }

 private:
  enum class Flow { onward, break_loop, continue_loop };

  struct Namespace {
    explicit Namespace(Dict from)
        : holding(sizeof(Namespace) + from.size() * sizeof(Dict::Entry)),
          attributes(std::move(from)) {}

    Budget::Holding holding;
    Dict attributes;
  };

  [[nodiscard]] Temporarily<int> descend() {
    if (depth_ == deepest_recursion || system::is_stack_short()) fault("it recurses too deeply");
    Budget::spend(1);
    return {depth_, depth_ + 1};
  }

  [[nodiscard]] Temporarily<std::shared_ptr<Scope>> enter_scope(std::shared_ptr<Scope> parent) {
    return {scope_, std::make_shared<Scope>(Scope{std::move(parent)})};
  }

  // Statements.

  Flow run(const Block& block) {
    const auto level = descend();
    for (const Statement& statement : block) {
      line_ = statement.line;
      if (const Flow flow = run(statement); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Statement& statement) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::choice: return run(chosen_branch(statement));
      case Kind::loop: return run_loop(statement);
      case Kind::scope: return run_scope(statement);
      case Kind::break_loop: return Flow::break_loop;
      case Kind::continue_loop: return Flow::continue_loop;
      case Kind::assignment: assign(statement.target, evaluate(statement.value)); break;
      case Kind::block_set: assign(statement.target, filtered_body(statement)); break;
      case Kind::macro: assign(statement.target, make_macro(statement)); break;
      case Kind::filtered: print(*out_, filtered_body(statement)); break;
      case Kind::call_block: print(*out_, call(statement.value, make_macro(statement))); break;
      default: print(*out_, evaluate(statement.value));
    }
    return Flow::onward;
  }

  const Block& chosen_branch(const Statement& choice) {
    for (const Statement& branch : choice.body) {
      line_ = branch.line;
      if (evaluate(branch.value).truthy()) return branch.body;
    }
    return choice.otherwise;
  }

  Flow run_loop(const Statement& loop) {
    Value all = iterate(evaluate(loop.value));
    if (loop.condition) {
      const auto scope = enter_scope(scope_);
      List kept;
      for (const Value& item : all.items()) {
        assign(loop.target, item);
        if (evaluate(*loop.condition).truthy()) kept.push_back(item);
      }
      all = std::move(kept);
    }
    bool finished_a_round = false;
    for (std::size_t i = 0; i < all.items().size(); ++i) {
      const auto scope = enter_scope(scope_);
      scope_->set("loop", Value::loop(all, i));
      assign(loop.target, all.items()[i]);
      const Flow flow = run(loop.body);
      if (flow == Flow::break_loop) break;
      finished_a_round |= flow == Flow::onward;
    }
    if (finished_a_round || loop.otherwise.empty()) return Flow::onward;
    const auto scope = enter_scope(scope_);
    return run(loop.otherwise);
  }

  Flow run_scope(const Statement& statement) {
    auto inner = std::make_shared<Scope>(Scope{scope_});
    for (const auto& [name, value] : statement.parameters) inner->set(name, evaluate(value));
    const Temporarily scope(scope_, std::move(inner));
    return run(statement.body);
  }

  Value filtered_body(const Statement& statement) {
    Value text;
    {
      const auto scope = enter_scope(scope_);
      text = capture(statement.body);
    }
    const Temporarily captured(captured_, std::move(text));
    return evaluate(statement.value);
  }

  void assign(const Expression& target, Value value) {
    if (target.kind == Expression::Kind::variable) {
      scope_->set(target.name, std::move(value));
    } else if (target.kind == Expression::Kind::attribute) {
      evaluate(target.operands[0]).attributes().set(target.name, std::move(value));
    } else {
      const Value parts = iterate(value);
      if (parts.items().size() != target.operands.size()) {
        fault("cannot unpack ", parts.items().size(), " values into ", target.operands.size());
      }
      for (std::size_t i = 0; i < target.operands.size(); ++i) {
        assign(target.operands[i], parts.items()[i]);
      }
    }
  }

  // Macros.

  /// The function is kept in the scope that it sees, so it must not keep that scope alive.
  Value make_macro(const Statement& macro) {
    return Value::function(
        [this, &macro, home = std::weak_ptr(scope_)](const Arguments& arguments) {
          if (home.expired()) fault("a macro is called outside the block that defines it");
          const auto scope = enter_scope(home.lock());
          const int line = line_;
          bind(macro.parameters, arguments);
          Value text = capture(macro.body);
          line_ = line;
          return text;
        });
  }

  void bind(const std::vector<Parameter>& parameters, const Arguments& arguments) {
    const List& given = arguments.positional;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const auto& [name, fallback] = parameters[i];
      const Value* value = i < given.size() ? &given[i] : arguments.named.find_string(name);
      scope_->set(name, value ? *value : evaluate(fallback));
    }
    Dict other_names;
    for (const auto& [name, value] : arguments.named) {
      if (name.bytes() == "caller") scope_->set("caller", value);
      if (!scope_->find(name.bytes())) other_names.set(name, value);
    }
    const auto taken = static_cast<std::ptrdiff_t>(std::min(parameters.size(), given.size()));
    if (!scope_->find("kwargs")) scope_->set("kwargs", std::move(other_names));
    if (!scope_->find("varargs")) {
      scope_->set("varargs", {List(given.begin() + taken, given.end()), Value::Kind::tuple});
    }
  }

  // Expressions.

  Value evaluate(const Expression& expression) {
    using Kind = Expression::Kind;
    const auto level = descend();
    const auto& operands = expression.operands;
    switch (expression.kind) {
      case Kind::variable: return look_up(expression.name);
      case Kind::captured: return captured_;
      case Kind::list: return evaluate_all(operands);
      case Kind::tuple: return {evaluate_all(operands), Value::Kind::tuple};
      case Kind::dict: return dict(operands);
      case Kind::attribute: return get_attribute(defined(operands[0]), expression.name);
      case Kind::item:
      case Kind::slice: return subscript(operands);
      case Kind::call: return call(expression, {});
      case Kind::filter:
      case Kind::test: return filter_or_test(expression);
      case Kind::binary: return binary(expression);
      case Kind::comparison: return compare(operands);
      case Kind::negate: return apply(Operator::multiply, -1, number(operands[0]));
      case Kind::logical_not: return !evaluate(operands[0]).truthy();
      case Kind::logical_and:
      case Kind::logical_or: {
        Value left = evaluate(operands[0]);
        return left.truthy() == (expression.kind == Kind::logical_or) ? left
                                                                      : evaluate(operands[1]);
      }
      case Kind::conditional: return evaluate(operands[evaluate(operands[0]).truthy() ? 1 : 2]);
      default: return expression.value;
    }
  }

  Value defined(const Expression& expression) {
    Value value = evaluate(expression);
    if (!value.is_defined()) {
      fault(expression.name.empty() ? "a value" : quote(expression.name), " is undefined");
    }
    return value;
  }

  Value number(const Expression& expression) {
    Value value = defined(expression);
    return value.is_integral() ? value : value.real();
  }

  Value look_up(std::string_view name) {
    for (Scope* scope = scope_.get(); scope; scope = scope->parent.get()) {
      if (const Value* value = scope->find(name)) return *value;
    }
    if (const Value* value = variables_.find_string(name)) return *value;
    if (name != "namespace") return find_global(name);
    return Value::function([this](const Arguments& arguments) {
      const auto& space =
          namespaces_.emplace_back(std::make_shared<Namespace>(make_dict(arguments)));
      return Value::name_space({space, &space->attributes});
    });
  }

  List evaluate_all(const std::vector<Expression>& expressions) {
    List values;
    values.reserve(expressions.size());
    for (const Expression& expression : expressions) values.push_back(evaluate(expression));
    return values;
  }

  Value dict(const std::vector<Expression>& operands) {
    const List parts = evaluate_all(operands);
    Dict entries;
    for (std::size_t i = 0; i < parts.size(); i += 2) entries.set(parts[i], parts[i + 1]);
    return entries;
  }

  Value subscript(const std::vector<Expression>& operands) {
    const Value object = defined(operands[0]);
    const Value first = evaluate(operands[1]);
    if (operands.size() == 2) return get_item(object, first);
    const Value stop = evaluate(operands[2]);
    return slice(object, first, stop, evaluate(operands[3]));
  }

  /// All operands but the first.
  Arguments arguments_of(const Expression& expression) {
    Arguments arguments;
    for (const Expression& operand : std::span(expression.operands).subspan(1)) {
      if (operand.kind == Expression::Kind::keyword) {
        arguments.named.set(operand.value, evaluate(operand.operands[0]));
      } else {
        arguments.positional.push_back(evaluate(operand));
      }
    }
    return arguments;
  }

  Value call(const Expression& expression, const Value& caller) {
    const Value function = defined(expression.operands[0]);
    Arguments arguments = arguments_of(expression);
    if (caller.is_defined()) arguments.named.set("caller", caller);
    return function.call(arguments);
  }

  Value filter_or_test(const Expression& expression) {
    const Value subject = evaluate(expression.operands[0]);
    const Arguments arguments = arguments_of(expression);
    if (expression.kind == Expression::Kind::test) {
      return apply_test(expression.name, subject, arguments);
    }
    return apply_filter(expression.name, subject, arguments);
  }

  Value binary(const Expression& expression) {
    const Value left = evaluate(expression.operands[0]);
    return apply(expression.op, left, evaluate(expression.operands[1]));
  }

  bool compare(const std::vector<Expression>& operands) {
    Value left = evaluate(operands[0]);
    for (const Expression& link : std::span(operands).subspan(1)) {
      Value right = evaluate(link.operands[0]);
      if (!apply(link.op, left, right).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  const Dict& variables_;
  std::vector<std::shared_ptr<Namespace>> namespaces_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  MarkedText* out_ = nullptr;
  Value captured_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

MarkedText evaluate(const Block& block, const Dict& variables) {
  Evaluator evaluator(variables);
  try {
    return evaluator.capture(block);
  } catch (const Error& error) {
    fail(error.kind(), "line ", evaluator.line(), ": ", error.what());
  }
}

}  // namespace weir::jinja
