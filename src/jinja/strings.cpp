#include "jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/search.h"
#include "jinja/budget.h"
#include "jinja/printing.h"

namespace weir::jinja {
namespace {

/// Decoding is several times the work of copying.
void spend_decoding(std::size_t bytes) { Budget::spend_bytes(bytes * 4); }

void make_room(const MarkedText& out, std::size_t more) {
  Budget::spend_bytes(more);
  Budget::check_room(out.size() + out.user_spans().size_bytes() + more);
}

std::vector<Span> words_of(std::string_view text) {
  spend_decoding(text.size());
  std::vector<Span> words;
  for_each_character(text, [&](char32_t code, Span span) {
    if (is_space(code)) return;
    if (words.empty() || words.back().end < span.begin) words.push_back(span);
    words.back().end = span.end;
  });
  return words;
}

std::vector<Span> fields_of(std::string_view text, std::string_view separator) {
  if (separator.empty()) fault("a separator is empty");
  std::vector<Span> fields;
  std::size_t done = 0;
  for (std::size_t at; (at = search(text, separator, done)) != npos; done = at + separator.size()) {
    fields.push_back({done, at});
  }
  fields.push_back({done, text.size()});
  return fields;
}

/// The fields as `rsplit` finds them, which differ where separators overlap.
std::vector<Span> fields_from_right(std::string_view text, std::string_view separator) {
  std::vector<Span> fields = fields_of(std::string(text.rbegin(), text.rend()),
                                       std::string(separator.rbegin(), separator.rend()));
  for (Span& field : fields) field = {text.size() - field.end, text.size() - field.begin};
  std::reverse(fields.begin(), fields.end());
  return fields;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

/// Whether the character after this one takes a capital.
bool capital_follows(char32_t code, Case wanted) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  switch (wanted) {
    case Case::python_title:
      return category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT;
    case Case::jinja_title:
      return is_space(code) || std::u32string_view(U"-({[<").find(code) != npos;
    default: return wanted == Case::upper;
  }
}

}  // namespace

void append(MarkedText& out, std::string_view text) {
  make_room(out, text.size());
  out.append(text);
}

void append(MarkedText& out, const MarkedText& text) {
  make_room(out, text.size() + text.user_spans().size_bytes());
  out.append(text);
}

void append(MarkedText& out, const MarkedText& text, Span part) {
  make_room(out, part.end - part.begin);
  out.append(text, part);
}

MarkedText map_characters(const MarkedText& text,
                          const std::function<void(std::string&, char32_t)>& write) {
  spend_decoding(2 * text.size());
  MarkedText out;
  std::string run;
  std::size_t done = 0;
  const auto map_up_to = [&](std::size_t end, bool from_user) {
    run.clear();
    for_each_character(std::string_view(text.bytes()).substr(done, end - done),
                       [&](char32_t code, Span) { write(run, code); });
    out.append(run, from_user);
    done = end;
  };
  for (const Span span : text.user_spans()) {
    map_up_to(span.begin, false);
    map_up_to(span.end, true);
  }
  map_up_to(text.size(), false);
  return out;
}

std::size_t count_characters(std::string_view text) {
  spend_decoding(text.size());
  std::size_t count = 0;
  for_each_character(text, [&](char32_t, Span) { ++count; });
  return count;
}

Span locate_characters(std::string_view text, std::size_t first, std::size_t count) {
  const auto skip = [&](std::size_t at, std::size_t characters) {
    for (; characters > 0; --characters) at += first_character(text.substr(at)).size;
    return at;
  };
  const std::size_t begin = skip(0, first);
  const std::size_t end = skip(begin, count);
  spend_decoding(end);
  return {begin, end};
}

std::vector<std::size_t> character_offsets(std::string_view text) {
  spend_decoding(text.size());
  std::vector<std::size_t> offsets = {0};
  for_each_character(text, [&](char32_t, Span span) { offsets.push_back(span.end); });
  return offsets;
}

std::size_t search(std::string_view text, std::string_view wanted, std::size_t from) {
  const std::size_t found = find_linearly(text, wanted, from);
  Budget::spend_bytes(std::min(found, text.size()) - from + wanted.size());
  return found;
}

bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

Span stripped(std::string_view text, Ends ends, const Value& characters) {
  const auto strips = [&](Character character, std::size_t at) {
    if (characters.is_nothing()) return is_space(character.code);
    return search(characters.bytes(), text.substr(at, character.size)) != npos;
  };
  Span rest = {0, text.size()};
  while (ends != Ends::right && rest.begin < rest.end) {
    const Character character = first_character(text.substr(rest.begin));
    if (!strips(character, rest.begin)) break;
    rest.begin += character.size;
  }
  while (ends != Ends::left && rest.begin < rest.end) {
    const Character character = last_character(text.substr(rest.begin, rest.end - rest.begin));
    if (!strips(character, rest.end - character.size)) break;
    rest.end -= character.size;
  }
  spend_decoding(text.size() - (rest.end - rest.begin));
  return rest;
}

List split(const MarkedText& text, const Value& separator, std::int64_t max, bool from_right) {
  std::vector<Span> parts = separator.is_nothing() ? words_of(text.bytes())
                            : from_right ? fields_from_right(text.bytes(), separator.bytes())
                                         : fields_of(text.bytes(), separator.bytes());
  if (max >= 0 && std::cmp_less(max, parts.size())) {
    if (from_right) {
      parts.erase(parts.begin(), parts.end() - max - 1);
      parts.front().begin = 0;
    } else {
      parts.resize(max + 1);
      parts.back().end = text.size();
    }
  }
  List items;
  for (const Span part : parts) items.emplace_back(text.slice(part));
  return items;
}

List split_lines(const MarkedText& text, bool keep_ends) {
  spend_decoding(text.size());
  List lines;
  std::size_t done = 0;
  for_each_character(text.bytes(), [&](char32_t code, Span span) {
    if (span.begin < done || !is_line_break(code)) return;
    if (text.bytes().compare(span.begin, 2, "\r\n") == 0) ++span.end;
    lines.emplace_back(text.slice({done, keep_ends ? span.end : span.begin}));
    done = span.end;
  });
  if (done < text.size()) lines.emplace_back(text.slice({done, text.size()}));
  return lines;
}

MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with,
                   std::int64_t max) {
  const std::string_view bytes = text.bytes();
  MarkedText out;
  std::size_t done = 0;
  for (std::size_t from = 0, at; max != 0 && (at = search(bytes, old, from)) != npos;) {
    append(out, text, {done, at});
    append(out, with);
    if (max > 0) --max;
    from = done = at + old.size();
    if (!old.empty()) continue;
    if (from == bytes.size()) break;
    from += first_character(bytes.substr(from)).size;
  }
  append(out, text, {done, bytes.size()});
  return out;
}

MarkedText join(const MarkedText& separator, const List& items) {
  MarkedText out;
  for (const Value& item : items) {
    if (&item != items.data()) append(out, separator);
    print(out, item);
  }
  return out;
}

Value escaped(const Value& value) {
  if (value.is_markup()) return value;
  return Value::markup(map_characters(to_string(value).text(), [](std::string& out, char32_t code) {
    constexpr std::array entities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const std::size_t which = std::u32string_view(U"&<>'\"").find(code);
    if (which >= entities.size()) return append_character(out, code);
    out += entities[which];
  }));
}

MarkedText change_case(const MarkedText& text, Case wanted) {
  bool capital = wanted != Case::lower;
  return map_characters(text, [&](std::string& out, char32_t code) {
    const auto from = static_cast<utf8proc_int32_t>(code);
    if (capital && code == U'ß') {
      out += wanted == Case::upper || wanted == Case::jinja_title ? "SS" : "Ss";
    } else if (!capital && code == U'İ') {
      out += "i\u0307";
    } else {
      append_character(out, capital ? utf8proc_toupper(from) : utf8proc_tolower(from));
    }
    capital = capital_follows(code, wanted);
  });
}

}  // namespace weir::jinja
