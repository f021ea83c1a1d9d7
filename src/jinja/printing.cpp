#include "jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "base/hex.h"
#include "base/utf8.h"
#include "jinja/budget.h"
#include "jinja/operators.h"
#include "jinja/strings.h"
#include "json/json.h"

namespace weir::jinja {
namespace {

using Kind = Value::Kind;

std::string spell_real(const Value& value) {
  const std::string* digits = value.long_digits();
  return digits ? *digits : json::python_float(value.real());
}

void append_hex(std::string& out, std::string_view prefix, char32_t code, int digits) {
  out += prefix;
  out += to_hex(code, digits);
}

/// Appends the two-letter escape of a character that is among `which`, if it is.
bool append_escape(std::string& out, char32_t code, std::string_view which) {
  constexpr std::string_view plain = "\\\"'\n\r\t\b\f";
  constexpr std::string_view escaped = "\\\"'nrtbf";
  if (code >= 0x80 || which.find(static_cast<char>(code)) == which.npos) return false;
  out += {'\\', escaped[plain.find(static_cast<char>(code))]};
  return true;
}

bool is_printable(char32_t code) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

void print_quoted(MarkedText& out, const MarkedText& text) {
  const auto has = [&](char letter) { return text.bytes().find(letter) != std::string::npos; };
  const bool double_quotes = has('\'') && !has('"');
  out.append(double_quotes ? "\"" : "'");
  out.append(map_characters(text, [&](std::string& to, char32_t code) {
    if (append_escape(to, code, double_quotes ? "\\\n\r\t" : "\\'\n\r\t")) return;
    if (is_printable(code)) return append_character(to, code);
    if (code <= 0xFF) return append_hex(to, "\\x", code, 2);
    if (code <= 0xFFFF) return append_hex(to, "\\u", code, 4);
    append_hex(to, "\\U", code, 8);
  }));
  out.append(double_quotes ? "\"" : "'");
}

void print_repr(MarkedText& out, const Value& value) {
  if (value.is_string()) return print_quoted(out, value.text());
  if (!value.is_defined()) return out.append("Undefined");
  print(out, value);
}

void print_sequence(MarkedText& out, const List& items, bool tuple) {
  out.append(tuple ? "(" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    print_repr(out, item);
  }
  out.append(!tuple ? "]" : items.size() == 1 ? ",)" : ")");
}

void print_dict(MarkedText& out, const Dict& dict) {
  out.append("{");
  std::string_view separator;
  for (const auto& [key, value] : dict) {
    out.append(std::exchange(separator, ", "));
    print_repr(out, key);
    out.append(": ");
    print_repr(out, value);
  }
  out.append("}");
}

void escape_json_character(std::string& out, char32_t code, bool ensure_ascii) {
  if (append_escape(out, code, "\\\"\n\r\t\b\f")) return;
  if (code >= ' ' && (code < 0x7F || !ensure_ascii)) return append_character(out, code);
  if (code <= 0xFFFF) return append_hex(out, "\\u", code, 4);
  append_hex(out, "\\u", 0xD7C0 + (code >> 10), 4);
  append_hex(out, "\\u", 0xDC00 + (code & 0x3FF), 4);
}

class JsonWriter {
 public:
  JsonWriter(MarkedText& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    Budget::spend(4);
    switch (value.kind()) {
      case Kind::none: return emit("null");
      case Kind::boolean: return emit(value.truthy() ? "true" : "false");
      case Kind::integer: return print(out_, value);
      case Kind::real: return write_real(value);
      case Kind::string: return write_string(value.text());
      case Kind::list:
      case Kind::tuple: return write_all("[]", value.items());
      case Kind::dict: return write_dict(value.dict());
      default: fault(value.type_name(), " cannot be written as JSON");
    }
  }

 private:
  void emit(std::string_view text) { append(out_, text); }

  void write_real(const Value& value) {
    if (std::isnan(value.real())) return emit("NaN");
    if (std::isinf(value.real())) return emit(value.real() < 0 ? "-Infinity" : "Infinity");
    print(out_, value);
  }

  void write_string(const MarkedText& text) {
    emit("\"");
    append(out_, map_characters(text, [&](std::string& to, char32_t code) {
             escape_json_character(to, code, style_.ensure_ascii);
           }));
    emit("\"");
  }

  void write_dict(const Dict& dict) {
    std::vector<Dict::Entry> entries(dict.begin(), dict.end());
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(),
                       [](const auto& a, const auto& b) { return less(a.first, b.first); });
    }
    write_all("{}", entries);
  }

  void write(const Dict::Entry& entry) {
    write_string(entry.first.is_string() ? entry.first.text() : to_json(entry.first));
    emit(style_.key_separator);
    write(entry.second);
  }

  template <class Item>
  void write_all(std::string_view brackets, const std::vector<Item>& items) {
    if (items.empty()) return emit(brackets);
    emit(brackets.substr(0, 1));
    ++level_;
    for (const Item& item : items) {
      if (&item != items.data()) emit(style_.item_separator);
      break_line();
      write(item);
    }
    --level_;
    break_line();
    emit(brackets.substr(1));
  }

  void break_line() {
    if (!style_.indent) return;
    emit("\n");
    for (int i = 0; i < level_; ++i) emit(*style_.indent);
  }

  MarkedText& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

/// `specification` is what follows the percent sign, such as "5.2f".
void print_conversion(MarkedText& out, std::string_view specification, const Value& value) {
  if (specification == "s") return print(out, value);
  if (specification == "r") return print_repr(out, value);
  const char conversion = specification.back();
  const std::string_view flags = specification.substr(0, specification.size() - 1);
  if ((conversion != 'd' && conversion != 'f') || flags.size() > 4 ||
      std::count(flags.begin(), flags.end(), '.') > (conversion == 'f')) {
    fault("the conversion ", quote(concat('%', specification)), " is not supported");
  }
  const std::string format = concat('%', flags, conversion == 'd' ? ".0f" : "f");
  const double number = conversion == 'd' ? std::trunc(value.real()) + 0.0 : value.real();
  std::string text(10'400, '\0');  // Four digits of width, or the largest double.
  text.resize(std::snprintf(text.data(), text.size(), format.c_str(), number));
  Budget::spend(100);
  append(out, text);
}

}  // namespace

void print(MarkedText& out, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined: return;
    case Kind::none: return append(out, "None");
    case Kind::boolean: return append(out, value.truthy() ? "True" : "False");
    case Kind::integer: return append(out, std::to_string(value.integer()));
    case Kind::real: return append(out, spell_real(value));
    case Kind::string: return append(out, value.text());
    case Kind::list:
    case Kind::tuple:
      Budget::spend(1 + value.items().size());
      return print_sequence(out, value.items(), value.is(Kind::tuple));
    case Kind::dict: Budget::spend(1 + value.dict().size()); return print_dict(out, value.dict());
    default: return append(out, concat('<', value.type_name(), '>'));
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  MarkedText out;
  print(out, value);
  return out;
}

MarkedText to_json(const Value& value, const JsonStyle& style) {
  MarkedText out;
  JsonWriter(out, style).write(value);
  return out;
}

Value percent_format(const MarkedText& format, const List& values) {
  const std::string_view bytes = format.bytes();
  MarkedText out;
  std::size_t used = 0;
  std::size_t done = 0;
  for (std::size_t at; (at = bytes.find('%', done)) != bytes.npos;) {
    append(out, format, {done, at});
    const std::size_t digits = bytes.find_first_not_of("-+ ", at + 1);
    const std::size_t last = bytes.find_first_not_of("0123456789.", digits);
    if (last == bytes.npos) fault("a format ends inside a conversion");
    done = last + 1;
    if (bytes[last] == '%') {
      append(out, format, {last, done});
    } else {
      if (used == values.size()) fault("a format has too few values");
      print_conversion(out, bytes.substr(at + 1, last - at), values[used++]);
    }
  }
  if (used < values.size()) fault("a format has too many values");
  append(out, format, {done, bytes.size()});
  return out;
}

Value brace_format(const MarkedText& format, const Arguments& arguments) {
  const std::string_view bytes = format.bytes();
  MarkedText out;
  std::size_t used = 0;
  std::size_t done = 0;
  for (std::size_t at; (at = bytes.find_first_of("{}", done)) != bytes.npos;) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    append(out, format, {done, at + doubled});
    if (doubled) {
      done = at + 2;
      continue;
    }
    const std::size_t close = bytes.find('}', at);
    if (close == at || close == bytes.npos) fault("a format has an unmatched brace");
    const std::string_view field = bytes.substr(at + 1, close - at - 1);
    std::size_t position = field.empty() ? used++ : SIZE_MAX;
    if (field.find_first_not_of("0123456789") == field.npos) {
      std::from_chars(field.data(), field.data() + field.size(), position);
    }
    if (position >= arguments.positional.size() && !arguments.named.find_string(field)) {
      fault("a format has no value for ", quote(concat('{', field, '}')));
    }
    print(out, arguments.get(position, field));
    done = close + 1;
  }
  append(out, format, {done, bytes.size()});
  return out;
}

}  // namespace weir::jinja
