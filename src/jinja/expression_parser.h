#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/lexer.h"
#include "jinja/syntax.h"

namespace weir::jinja {

/// A cursor over the lexemes, and Jinja's grammar of expressions.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  /// Counts a level of the parser's own recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    ~Nesting() { --parser_.nesting_; }

   private:
    ExpressionParser& parser_;
  };

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  /// Whether the next lexeme is this name or symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  /// Steps past the comma before a list's next item, or past its closing bracket if it has no more.
  bool more_items(std::string_view closing, bool first);

  Expression expression();
  /// An expression, or several with commas between. A loop's has no `if` of its own.
  Expression tuple(bool with_conditional = true);
  /// What can be assigned to: a name, a namespace's attribute, or a tuple of them.
  Expression target();
  /// A filter's name and arguments, and any more that follow a bar.
  Expression filters(Expression subject);

 private:
  struct Spelling {
    std::string_view symbol;
    Operator op;
  };
  using Rule = Expression (ExpressionParser::*)();

  Expression make(Expression::Kind kind, std::vector<Expression> operands, std::string name = {});
  template <class... Operands>
  Expression node(Expression::Kind kind, Operands... operands);
  std::optional<Operator> skip_any(std::initializer_list<Spelling> spellings);
  Expression chain(Rule operand, std::initializer_list<Spelling> spellings);
  Expression separated(Rule item);

  // From the loosest binding to the tightest.
  Expression logical_or();
  Expression logical_and();
  Expression logical_not();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_value();
  Expression postfix(Expression subject);
  Expression primary();

  Expression single_target();
  Expression number();
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  void arguments(std::vector<Expression>& operands);

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace weir::jinja
