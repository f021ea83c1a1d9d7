#include <algorithm>
#include <utility>

#include "jinja/expression_parser.h"
#include "jinja/syntax.h"

namespace weir::jinja {
namespace {

/// Jinja's grammar of statements.
class Parser {
 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  /// Statements up to a tag with one of these names, whose name is then the next lexeme. With no
  /// names, up to the end.
  Block block(std::initializer_list<std::string_view> enders) {
    const ExpressionParser::Nesting nesting(in_);
    Block statements;
    while (in_.peek().kind != Lexeme::Kind::end) {
      const Lexeme& lexeme = in_.next();
      Statement statement{.line = lexeme.line};
      if (lexeme.kind == Lexeme::Kind::text) {
        statement.value.value = lexeme.text;
      } else if (lexeme.kind == Lexeme::Kind::output_begin) {
        statement.value = in_.tuple();
        end_tag();
      } else if (std::any_of(enders.begin(), enders.end(),
                             [&](auto name) { return in_.at(name); })) {
        return statements;
      } else {
        tag(statement);
        end_tag();
      }
      statements.push_back(std::move(statement));
    }
    if (enders.size() > 0) in_.unexpected(quote(*std::rbegin(enders)));
    return statements;
  }

 private:
  void end_tag() {
    if (in_.peek().kind != Lexeme::Kind::tag_end) in_.unexpected("the end of the tag");
    in_.next();
  }

  /// Ends the open tag, and reads on to just after the name of the one that closes it.
  Block body(std::string_view ender) {
    end_tag();
    Block statements = block({ender});
    in_.next();
    return statements;
  }

  /// A body whose output is captured, so that no `break` may leave it.
  Block closed_body(std::string_view ender) {
    const int loops = std::exchange(loops_, 0);
    Block statements = body(ender);
    loops_ = loops;
    return statements;
  }

  void tag(Statement& statement) {
    const std::string name = in_.expect_name();
    if (name == "if") return choice(statement);
    if (name == "for") return loop(statement);
    if (name == "set") return assignment(statement);
    if (name == "macro") return macro(statement);
    if (name == "call") return call_block(statement);
    if (name == "with") return with(statement);
    if (name == "filter") {
      statement.kind = Statement::Kind::filtered;
      statement.value = in_.filters({Expression::Kind::captured});
      statement.body = closed_body("endfilter");
    } else if (name == "generation") {
      statement.kind = Statement::Kind::scope;
      statement.body = closed_body("endgeneration");
    } else if ((name == "break" || name == "continue") && loops_ > 0) {
      statement.kind =
          name == "break" ? Statement::Kind::break_loop : Statement::Kind::continue_loop;
    } else {
      syntax_error(statement.line, "the tag ", quote(name), " is out of place or not supported");
    }
  }

  void choice(Statement& statement) {
    statement.kind = Statement::Kind::choice;
    do {
      Statement branch{
          .kind = Statement::Kind::branch, .line = in_.peek().line, .value = in_.tuple()};
      end_tag();
      branch.body = block({"elif", "else", "endif"});
      statement.body.push_back(std::move(branch));
    } while (in_.skip("elif"));
    if (in_.next().text == "else") statement.otherwise = body("endif");
  }

  void loop(Statement& statement) {
    statement.kind = Statement::Kind::loop;
    statement.target = in_.target();
    in_.expect("in");
    statement.value = in_.tuple(false);
    if (in_.skip("if")) statement.condition = in_.expression();
    end_tag();
    ++loops_;
    statement.body = block({"else", "endfor"});
    --loops_;
    if (in_.next().text == "else") statement.otherwise = body("endfor");
  }

  void assignment(Statement& statement) {
    statement.target = in_.target();
    if (in_.skip("=")) {
      statement.kind = Statement::Kind::assignment;
      statement.value = in_.tuple();
      return;
    }
    statement.kind = Statement::Kind::block_set;
    statement.value = {Expression::Kind::captured};
    if (in_.skip("|")) statement.value = in_.filters(std::move(statement.value));
    statement.body = closed_body("endset");
  }

  void parameters(Statement& statement) {
    in_.expect("(");
    while (in_.more_items(")", statement.parameters.empty())) {
      statement.parameters.push_back(
          {in_.expect_name(), in_.skip("=") ? in_.expression() : Expression()});
    }
  }

  void macro(Statement& statement) {
    statement.kind = Statement::Kind::macro;
    statement.target = {.kind = Expression::Kind::variable, .name = in_.expect_name()};
    parameters(statement);
    statement.body = closed_body("endmacro");
  }

  void call_block(Statement& statement) {
    statement.kind = Statement::Kind::call_block;
    if (in_.at("(")) parameters(statement);
    statement.value = in_.expression();
    if (statement.value.kind != Expression::Kind::call) in_.unexpected("a call");
    statement.body = closed_body("endcall");
  }

  void with(Statement& statement) {
    statement.kind = Statement::Kind::scope;
    while (in_.peek().kind != Lexeme::Kind::tag_end) {
      if (!statement.parameters.empty()) in_.expect(",");
      std::string name = in_.expect_name();
      in_.expect("=");
      statement.parameters.push_back({std::move(name), in_.expression()});
    }
    statement.body = body("endwith");
  }

  ExpressionParser in_;
  int loops_ = 0;  ///< How many loops a `break` here could leave.
};

}  // namespace

Block parse(std::string_view source) { return Parser(source).block({}); }

}  // namespace weir::jinja
