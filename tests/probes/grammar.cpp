// Answers one command a line, with one line. Texts go both ways in hexadecimal.
//   schema SCHEMA, unordered SCHEMA, lenient SCHEMA   "ok", or the error
//   match TEXT                                        "yes" or "no"
//   walk SEED                                         a text drawn through the masks, "unfinished"
//                                                     or "dead end"
#include <iostream>
#include <optional>
#include <random>
#include <string>

#include "grammar/json.h"
#include "grammar/matcher.h"

namespace {

using namespace weir::grammar;

std::string from_hex(const std::string& hex) {
  std::string text;
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    text += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return text;
}

std::shared_ptr<const TokenIndex> byte_tokens() {
  std::string bytes(256, 0);
  std::vector<std::string_view> tokens;
  for (int byte = 0; byte < 256; ++byte) {
    bytes[byte] = static_cast<char>(byte);
    tokens.emplace_back(&bytes[byte], 1);
  }
  return std::make_shared<TokenIndex>(tokens);
}

/// It leans to the bytes that close things, and to the edges of ranges of digits.
std::string walk(Matcher& matcher, Matcher::State state, unsigned seed) {
  std::mt19937 random(seed);
  const double eagerness = 1 + seed % 4 * 8;
  std::string hex;
  for (int step = 0; step < 3000; ++step) {
    if (matcher.may_end(state) && random() % 4 == 0) return hex;
    const TokenMask& mask = matcher.mask(state);
    std::vector<double> weights(256);
    for (int byte = 0; byte < 256; ++byte) weights[byte] = byte < 0x80 ? 1 : 0.1;
    for (const char byte : {'0', '9', '.', '\\'}) weights[byte] = 4;
    for (const char byte : {'"', ']', '}', '@'}) weights[byte] = eagerness + step * 0.1;
    weights[','] = eagerness;
    double total = 0;
    for (int byte = 0; byte < 256; ++byte) total += weights[byte] *= allows(mask, byte);
    if (total == 0) return matcher.may_end(state) ? hex : "dead end";
    const int byte = std::discrete_distribution(weights.begin(), weights.end())(random);
    state = matcher.advance(state, std::string(1, static_cast<char>(byte)));
    hex += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  }
  return "unfinished";
}

}  // namespace

int main() {
  const auto tokens = byte_tokens();
  std::optional<Matcher> matcher;
  Matcher::State start{};
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    const std::string command = line.substr(0, line.find(' '));
    const std::string argument = line.substr(command.size() + 1);
    try {
      if (command == "match" && matcher) {
        std::cout << (matcher->may_end(matcher->advance(start, from_hex(argument))) ? "yes" : "no");
      } else if (command == "walk" && matcher) {
        start = matcher->trim(start);
        std::cout << walk(*matcher, start, std::stoi(argument));
      } else {
        Grammar grammar;
        Budget budget;
        const JsonOptions options{command == "lenient", command == "unordered"};
        const Term term = JsonTerms(grammar, from_hex(argument), options, budget).document();
        start = matcher.emplace(std::move(grammar), tokens).start(term);
        std::cout << "ok";
      }
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
  }
}
