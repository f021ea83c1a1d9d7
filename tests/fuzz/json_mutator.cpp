// Changing the bytes of JSON mostly gives a syntax error. This changes whole keys and values
// instead, in any one of an input's pieces between zero bytes, and leaves the rest to libFuzzer.
#include <algorithm>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

namespace {

constexpr std::string_view extremes[] = {"null",
                                         "true",
                                         "false",
                                         "0",
                                         "1",
                                         "2",
                                         "3",
                                         "-1",
                                         "17",
                                         "64",
                                         "255",
                                         "4096",
                                         "65536",
                                         "1.0",
                                         "0.5",
                                         "1e-30",
                                         "2147483647",
                                         "4294967296",
                                         "-2147483649",
                                         "1e19",
                                         "1e308",
                                         "[]",
                                         "[null]",
                                         "[[]]",
                                         "{}",
                                         "\"\"",
                                         "\"\\n\\u0000\"",
                                         "\"é\"",
                                         "18446744073709551615"};

/// The keys, and the values at every depth.
struct Parts {
  std::vector<std::string_view> keys;
  std::vector<std::string_view> values;
};

Parts find_parts(std::string_view text) {
  Parts parts;
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t start = at;
    if (text[at] == '{' || text[at] == '[') {
      open.push_back(at);
    } else if (open.empty()) {
      continue;
    } else if (text[at] == '}' || text[at] == ']') {
      parts.values.push_back(text.substr(open.back(), at + 1 - open.back()));
      open.pop_back();
    } else if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
      const bool is_key = at + 1 < text.size() && text[at + 1] == ':';
      (is_key ? parts.keys : parts.values).push_back(text.substr(start, at + 1 - start));
    } else if (text[at] > ' ' && text[at] != ',' && text[at] != ':') {
      at = std::min(text.find_first_of(",]} \n", at), text.size()) - 1;
      parts.values.push_back(text.substr(start, at + 1 - start));
    }
  }
  return parts;
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  const auto any = [&](auto& items) -> auto& { return items[random() % std::size(items)]; };

  const std::string_view input(data, size);
  std::string_view piece = input;
  for (auto skip = random() % (1 + std::ranges::count(input, '\0')); skip > 0; --skip) {
    piece.remove_prefix(piece.find('\0') + 1);
  }
  const Parts parts = find_parts(piece.substr(0, piece.find('\0')));
  if (parts.keys.empty() || parts.values.empty() || random() % 5 == 0) {
    return LLVMFuzzerMutate(data, size, room);
  }

  // What other inputs hold, so that a field can go where no seed has it.
  static std::vector<std::string> keys(512, "\"\"");
  static std::vector<std::string> values(512, "0");
  any(keys) = any(parts.keys);
  any(values) = any(parts.values);

  std::string_view old = any(parts.values);
  std::string fresh(old);
  switch (random() % 8) {
    case 0: fresh = any(values); break;
    case 1: fresh = any(parts.values); break;
    case 2:
      old = any(parts.keys);
      fresh = any(keys);
      break;
    case 3:
      old = any(parts.keys).substr(0, 0);
      fresh = any(keys) + ':' + (random() % 2 ? any(values) : std::string(any(extremes))) + ',';
      break;
    case 4:
    case 5: {
      const std::size_t mark = old.size() > 1 && old[0] == '"';
      std::string inside(old.substr(mark, old.size() - 2 * mark));
      const std::size_t length = inside.size();
      inside.resize(length + 8);
      inside.resize(LLVMFuzzerMutate(inside.data(), length, inside.size()));
      fresh.replace(mark, length, inside);
      break;
    }
    default: fresh = any(extremes);
  }
  const std::string output = std::string(input).replace(old.data() - data, old.size(), fresh);
  return output.size() <= room ? output.copy(data, room) : LLVMFuzzerMutate(data, size, room);
}
