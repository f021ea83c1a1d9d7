#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/utf8.h"
#include "jinja/strings.h"

namespace weir::jinja {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_name_letter(char letter) {
  return ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '_' || (letter & 0x80);
}

/// Every line ends in \n, but for the last, which has no ending.
std::string normalise_lines(std::string_view source) {
  std::string out;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") out += source[i] == '\r' ? '\n' : source[i];
  }
  if (out.ends_with('\n')) out.pop_back();
  return out;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) {
      const std::size_t tag = next_tag();
      read_text(tag);
      if (tag < source_.size()) read_tag();
    }
    emit(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  char peek(std::size_t ahead = 0) const { return letter_at(at_ + ahead); }
  char letter_at(std::size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  std::string_view rest() const { return source_.substr(at_); }

  bool skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  void skip_spaces() { at_ += stripped(rest(), Ends::left).begin; }

  int line() {
    line_ += static_cast<int>(std::count(source_.begin() + counted_, source_.begin() + at_, '\n'));
    counted_ = at_;
    return line_;
  }

  void emit(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line()});
  }

  std::size_t next_tag() const {
    for (std::size_t at = at_; (at = source_.find('{', at)) != npos; ++at) {
      const char second = letter_at(at + 1);
      if (second == '{' || second == '%' || second == '#') return at;
    }
    return source_.size();
  }

  /// The text up to a tag, or up to the end.
  void read_text(std::size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (letter_at(tag + 2) == '-') {
      text = text.substr(0, stripped(text, Ends::right).end);
    } else if (tag < source_.size() && letter_at(tag + 1) != '{' && letter_at(tag + 2) != '+') {
      const std::size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && stripped(text.substr(last_line), Ends::right).end == 0) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) emit(Lexeme::Kind::text, text);
    at_ = tag;
  }

  /// Skips "{%", and its sign if it has one.
  void skip_opening() { at_ += peek(2) == '-' || peek(2) == '+' ? 3 : 2; }

  /// Skips the end of a tag, if it is here, and the white space that goes with it.
  bool skip_closing(std::string_view closing) {
    const bool is_block = closing != "}}";
    const char sign = peek() == '-' || (peek() == '+' && is_block) ? peek() : '\0';
    if (!rest().substr(sign ? 1 : 0).starts_with(closing)) return false;
    at_ += sign ? 3 : 2;
    if (sign == '-') skip_spaces();
    if (!sign && is_block) skip("\n");
    return true;
  }

  /// Skips "{% NAME" and the spaces after it, if the tag here is that and no more.
  bool skip_bare_block(std::string_view name) {
    const std::size_t start = at_;
    skip_opening();
    skip_spaces();
    const bool named = skip(name);
    skip_spaces();
    const std::string_view after = rest().substr(peek() == '-' || peek() == '+' ? 1 : 0);
    if (named && after.starts_with("%}")) return true;
    at_ = start;
    return false;
  }

  void read_tag() {
    const char kind = peek(1);
    if (kind == '%' && skip_bare_block("raw")) return read_raw();
    skip_opening();
    if (kind == '#') return skip_comment();
    emit(kind == '%' ? Lexeme::Kind::block_begin : Lexeme::Kind::output_begin, "");
    int brackets = 0;
    for (skip_spaces(); brackets > 0 || !skip_closing(kind == '%' ? "%}" : "}}"); skip_spaces()) {
      if (at_ == source_.size()) syntax_error(line(), "a tag is not closed");
      brackets += std::string_view("([{").find(peek()) != npos;
      brackets -= std::string_view(")]}").find(peek()) != npos;
      read_lexeme();
    }
    lexemes_.push_back({Lexeme::Kind::tag_end, "", line_});
  }

  void skip_comment() {
    const std::size_t end = source_.find("#}", at_);
    if (end == npos) syntax_error(line(), "a comment is not closed");
    const bool has_sign = end > at_ && (source_[end - 1] == '-' || source_[end - 1] == '+');
    at_ = end - has_sign;
    skip_closing("#}");
  }

  void read_raw() {
    if (!skip("%}")) skip_closing("%}");
    const std::size_t begin = at_;
    for (std::size_t tag = begin; (tag = source_.find("{%", tag)) != npos; ++tag) {
      at_ = tag;
      if (!skip_bare_block("endraw")) continue;
      const std::size_t closing = std::exchange(at_, begin);
      read_text(tag);
      at_ = closing;
      skip_closing("%}");
      return;
    }
    syntax_error(line(), "a raw block is not closed");
  }

  void read_lexeme() {
    const std::size_t begin = at_;
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_name_letter(peek())) {
      while (is_name_letter(peek()) || is_digit(peek())) ++at_;
      return emit(Lexeme::Kind::name, source_.substr(begin, at_ - begin));
    }
    if (!(skip("//") || skip("**") || skip("==") || skip("!=") || skip("<=") || skip(">="))) ++at_;
    emit(Lexeme::Kind::symbol, source_.substr(begin, at_ - begin));
  }

  void read_number() {
    const bool is_index = source_[at_ - 1] == '.';  // As in `pairs.0.1`.
    std::string number;
    const auto take = [&](std::size_t lead) {
      number += rest().substr(0, lead);
      for (at_ += lead; is_digit(peek()) || (peek() == '_' && is_digit(peek(1))); ++at_) {
        if (peek() != '_') number += peek();
      }
    };
    take(0);
    if (!is_index && peek() == '.' && is_digit(peek(1))) take(1);
    const std::size_t lead = peek(1) == '-' || peek(1) == '+' ? 2 : 1;
    if (!is_index && (peek() | 0x20) == 'e' && is_digit(peek(lead))) take(lead);
    emit(Lexeme::Kind::number, number);
  }

  void read_string() {
    const char quote_mark = source_[at_++];
    std::string text;
    while (peek() != quote_mark) {
      if (at_ == source_.size()) syntax_error(line(), "a string is not closed");
      if (skip("\\")) {
        read_escape(text);
      } else {
        text += source_[at_++];
      }
    }
    ++at_;
    emit(Lexeme::Kind::string, text);
  }

  void read_escape(std::string& text) {
    constexpr std::string_view escaped = "\\'\"abfnrtv";
    constexpr std::string_view plain = "\\'\"\a\b\f\n\r\t\v";
    if (skip("\n")) return;
    if (const std::size_t which = escaped.find(peek()); which != npos) {
      text += plain[which];
      ++at_;
    } else if (peek() >= '0' && peek() <= '7') {
      append_character(text, read_code(8, 3));
    } else if (const int digits = skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0) {
      append_character(text, read_code(16, digits));
    } else {
      text += '\\';
    }
  }

  char32_t read_code(int base, std::size_t max_digits) {
    const std::string_view digits = rest().substr(0, max_digits);
    std::uint32_t code = 0;
    const std::size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr -
        digits.data();
    if ((base == 16 && used < max_digits) || code > 0x10FFFF) {
      syntax_error(line(), "a string has a bad escape");
    }
    at_ += used;
    return code;
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t counted_ = 0;  ///< The lines before this offset are in `line_`.
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(normalise_lines(source)).run(); }

}  // namespace weir::jinja
