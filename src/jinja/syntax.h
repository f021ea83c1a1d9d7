#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/operators.h"
#include "jinja/value.h"

namespace weir::jinja {

struct Expression {
  /// With what each kind keeps in `operands`.
  enum class Kind {
    constant,
    variable,
    list,         ///< The items.
    tuple,        ///< The items.
    dict,         ///< Keys and values, alternating.
    attribute,    ///< The object.
    item,         ///< The object and the key.
    slice,        ///< The object, start, stop and step.
    call,         ///< The function, then the arguments.
    filter,       ///< The subject, then the arguments.
    test,         ///< The subject, then the arguments.
    keyword,      ///< The value of an argument that is given by name.
    binary,       ///< Left and right.
    comparison,   ///< The first value, then each further link of the chain as a `link`.
    link,         ///< The right side of `op`.
    negate,       ///< The operand.
    logical_not,  ///< The operand.
    logical_and,  ///< Left and right.
    logical_or,   ///< Left and right.
    conditional,  ///< The condition, then the value if it holds, then the other.
    captured,     ///< Stands for the output of the block that a filter is applied to.
  };

  Kind kind = Kind::constant;
  std::vector<Expression> operands;
  std::string name;  ///< Of a variable, attribute, filter or test.
  Value value;       ///< A constant, or the name of a keyword.
  Operator op = Operator::add;
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Parameter {
  std::string name;
  Expression fallback;
};

struct Statement {
  enum class Kind {
    output,  ///< Prints `value`.
    choice,  ///< Runs the first `branch` in `body` whose `value` holds, else `otherwise`.
    branch,
    loop,        ///< Runs `body` with `target` over `value` where `condition`, else `otherwise`.
    assignment,  ///< Sets `target` to `value`.
    block_set,   ///< Sets `target` to `value`, in which `captured` is the output of `body`.
    filtered,    ///< Prints `value`, in which `captured` is the output of `body`.
    macro,       ///< Sets `target` to a function of `parameters` that gives the output of `body`.
    call_block,  ///< Prints the call `value`, which gets such a function as `caller`.
    scope,       ///< Runs `body` in a scope of its own, which holds `parameters`.
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::output;
  int line = 0;
  Expression target;
  Expression value;
  std::optional<Expression> condition;
  std::vector<Parameter> parameters;
  Block body;
  Block otherwise;
};

/// Throws ErrorKind::bad_model, with the line.
Block parse(std::string_view source);

}  // namespace weir::jinja
