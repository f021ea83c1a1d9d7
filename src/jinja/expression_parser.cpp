#include "jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "os/system.h"

namespace weir::jinja {
namespace {

using Form = Expression::Kind;

// These keep the parser, the evaluator and the tree's destructor within a thread's stack.
constexpr int deepest_nesting = 80;
constexpr int tallest_expression = 300;

Expression constant(Value value) { return {.value = std::move(value)}; }

std::vector<Expression> starting_with(Expression first) {
  std::vector<Expression> operands;
  operands.push_back(std::move(first));
  return operands;
}

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : parser_(parser) {
  if (++parser.nesting_ > deepest_nesting || system::is_stack_short())
    syntax_error(parser.peek().line, "it nests too deeply");
}

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++at_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) &&
         lexeme.text == word;
}

bool ExpressionParser::skip(std::string_view word) {
  if (!at(word)) return false;
  ++at_;
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!skip(word)) unexpected(quote(word));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::name) unexpected("a name");
  return next().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const Lexeme& found = peek();
  syntax_error(found.line, "expected ", wanted, ", not ",
               found.kind == Lexeme::Kind::end       ? "the end of the template"
               : found.kind == Lexeme::Kind::tag_end ? "the end of the tag"
                                                     : quote(found.text));
}

Expression ExpressionParser::make(Form kind, std::vector<Expression> operands, std::string name) {
  int height = 1;
  for (const Expression& operand : operands) height = std::max(height, operand.height + 1);
  if (height > tallest_expression) syntax_error(peek().line, "an expression is too long");
  return {.kind = kind, .operands = std::move(operands), .name = std::move(name), .height = height};
}

template <class... Operands>
Expression ExpressionParser::node(Form kind, Operands... operands) {
  std::vector<Expression> all;
  (all.push_back(std::move(operands)), ...);
  return make(kind, std::move(all));
}

std::optional<Operator> ExpressionParser::skip_any(std::initializer_list<Spelling> spellings) {
  for (const Spelling& spelling : spellings) {
    if (skip(spelling.symbol)) return spelling.op;
  }
  return std::nullopt;
}

Expression ExpressionParser::chain(Rule operand, std::initializer_list<Spelling> spellings) {
  Expression left = (this->*operand)();
  while (const auto op = skip_any(spellings)) {
    left = node(Form::binary, std::move(left), (this->*operand)());
    left.op = *op;
  }
  return left;
}

Expression ExpressionParser::separated(Rule item) {
  Expression first = (this->*item)();
  if (!at(",")) return first;
  std::vector<Expression> items = starting_with(std::move(first));
  while (skip(",") && peek().kind != Lexeme::Kind::tag_end && !at(")") && !at("in")) {
    items.push_back((this->*item)());
  }
  return make(Form::tuple, std::move(items));
}

bool ExpressionParser::more_items(std::string_view closing, bool first) {
  if (!first && !at(closing)) expect(",");
  return !skip(closing);
}

Expression ExpressionParser::tuple(bool with_conditional) {
  return separated(with_conditional ? &ExpressionParser::expression
                                    : &ExpressionParser::logical_or);
}

Expression ExpressionParser::target() { return separated(&ExpressionParser::single_target); }

Expression ExpressionParser::single_target() {
  const Nesting nesting(*this);
  if (skip("(")) {
    Expression inner = target();
    expect(")");
    return inner;
  }
  Expression variable = make(Form::variable, {}, expect_name());
  if (!skip(".")) return variable;
  return make(Form::attribute, starting_with(std::move(variable)), expect_name());
}

Expression ExpressionParser::expression() {
  const Nesting nesting(*this);
  Expression value = logical_or();
  while (skip("if")) {
    Expression condition = logical_or();
    value = node(Form::conditional, std::move(condition), std::move(value),
                 skip("else") ? expression() : Expression());
  }
  return value;
}

Expression ExpressionParser::logical_or() {
  Expression left = logical_and();
  while (skip("or")) left = node(Form::logical_or, std::move(left), logical_and());
  return left;
}

Expression ExpressionParser::logical_and() {
  Expression left = logical_not();
  while (skip("and")) left = node(Form::logical_and, std::move(left), logical_not());
  return left;
}

Expression ExpressionParser::logical_not() {
  if (!skip("not")) return comparison();
  const Nesting nesting(*this);
  return node(Form::logical_not, logical_not());
}

Expression ExpressionParser::comparison() {
  std::vector<Expression> operands = starting_with(sum());
  while (true) {
    const bool negated = at("in", 1) && skip("not");
    const auto op = skip_any({{"==", Operator::equal},
                              {"!=", Operator::not_equal},
                              {"<", Operator::less},
                              {"<=", Operator::less_equal},
                              {">", Operator::greater},
                              {">=", Operator::greater_equal},
                              {"in", negated ? Operator::not_in : Operator::in}});
    if (!op) break;
    operands.push_back(node(Form::link, sum()));
    operands.back().op = *op;
  }
  return operands.size() == 1 ? std::move(operands[0])
                              : make(Form::comparison, std::move(operands));
}

Expression ExpressionParser::sum() {
  return chain(&ExpressionParser::concatenation, {{"+", Operator::add}, {"-", Operator::subtract}});
}

Expression ExpressionParser::concatenation() {
  return chain(&ExpressionParser::product, {{"~", Operator::concatenate}});
}

Expression ExpressionParser::product() {
  return chain(&ExpressionParser::power, {{"*", Operator::multiply},
                                          {"/", Operator::divide},
                                          {"//", Operator::floor_divide},
                                          {"%", Operator::remainder}});
}

Expression ExpressionParser::power() {
  return chain(&ExpressionParser::filtered, {{"**", Operator::power}});
}

Expression ExpressionParser::filtered() {
  Expression subject = signed_value();
  while (true) {
    if (skip("|")) {
      subject = filters(std::move(subject));
    } else if (skip("is")) {
      subject = test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::signed_value() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Nesting nesting(*this);
  return next().text == "-" ? node(Form::negate, signed_value()) : signed_value();
}

Expression ExpressionParser::filters(Expression subject) {
  do {
    std::string name = expect_name();
    std::vector<Expression> operands = starting_with(std::move(subject));
    if (skip("(")) arguments(operands);
    subject = make(Form::filter, std::move(operands), std::move(name));
  } while (skip("|"));
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = skip("not");
  std::string name = expect_name();
  std::vector<Expression> operands = starting_with(std::move(subject));
  const Lexeme::Kind following = peek().kind;
  if (skip("(")) {
    arguments(operands);
  } else if (following == Lexeme::Kind::string || following == Lexeme::Kind::number || at("[") ||
             at("{") ||
             (following == Lexeme::Kind::name && !at("else") && !at("or") && !at("and") &&
              !at("if"))) {
    operands.push_back(postfix(primary()));
  }
  Expression result = make(Form::test, std::move(operands), std::move(name));
  return negated ? node(Form::logical_not, std::move(result)) : std::move(result);
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (skip(".")) {
      subject = peek().kind == Lexeme::Kind::number
                    ? node(Form::item, std::move(subject), number())
                    : make(Form::attribute, starting_with(std::move(subject)), expect_name());
    } else if (skip("[")) {
      subject = subscript(std::move(subject));
    } else if (skip("(")) {
      std::vector<Expression> operands = starting_with(std::move(subject));
      arguments(operands);
      subject = make(Form::call, std::move(operands));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  std::vector<Expression> operands = starting_with(std::move(subject));
  operands.push_back(at(":") ? Expression() : expression());
  if (skip("]")) return make(Form::item, std::move(operands));
  while (operands.size() < 4) {
    const bool given = skip(":") && !at(":") && !at("]");
    operands.push_back(given ? expression() : Expression());
  }
  expect("]");
  return make(Form::slice, std::move(operands));
}

void ExpressionParser::arguments(std::vector<Expression>& operands) {
  for (bool first = true; more_items(")", first); first = false) {
    if (!at("=", 1)) {
      operands.push_back(expression());
      continue;
    }
    Value name = expect_name();
    expect("=");
    operands.push_back(node(Form::keyword, expression()));
    operands.back().value = std::move(name);
  }
}

Expression ExpressionParser::number() {
  const std::string& digits = next().text;
  const char* end = digits.data() + digits.size();
  std::int64_t integer = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, integer);
  if (stop == end && error == std::errc()) return constant(integer);
  double real = 0;
  if (std::from_chars(digits.data(), end, real).ec != std::errc()) {
    syntax_error(peek().line, "the number ", quote(digits), " is out of range");
  }
  return constant(stop == end ? Value::long_integer(real, digits) : real);
}

Expression ExpressionParser::primary() {
  if (skip("true") || skip("True")) return constant(true);
  if (skip("false") || skip("False")) return constant(false);
  if (skip("none") || skip("None")) return constant(Value::none());
  if (peek().kind == Lexeme::Kind::name) return make(Form::variable, {}, next().text);
  if (peek().kind == Lexeme::Kind::number) return number();
  if (peek().kind == Lexeme::Kind::string) {
    std::string text;
    while (peek().kind == Lexeme::Kind::string) text += next().text;
    return constant(std::move(text));
  }
  if (skip("(")) {
    Expression inner = at(")") ? make(Form::tuple, {}) : tuple();
    expect(")");
    return inner;
  }
  if (!at("[") && !at("{")) unexpected("an expression");
  const bool is_dict = next().text == "{";
  std::vector<Expression> items;
  while (more_items(is_dict ? "}" : "]", items.empty())) {
    items.push_back(expression());
    if (!is_dict) continue;
    expect(":");
    items.push_back(expression());
  }
  return make(is_dict ? Form::dict : Form::list, std::move(items));
}

}  // namespace weir::jinja
