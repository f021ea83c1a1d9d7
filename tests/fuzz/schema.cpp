// An input is a schema if it starts with a brace, and otherwise a pattern. Whatever is accepted
// must lead to JSON, by any way through its masks.
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>

#include "fuzz/fuzz.h"
#include "grammar/json.h"
#include "grammar/matcher.h"
#include "json/parse.h"

namespace {

using namespace weir;
using namespace weir::grammar;

const std::vector<std::string>& vocabulary() {
  static const auto tokens = [] {
    std::vector<std::string> all{"ab", "Ab ", "é.", "\xE4\xBD", "\"}", "\"]", "\": "};
    for (int byte = 0; byte < 256; ++byte) all.emplace_back(1, static_cast<char>(byte));
    return all;
  }();
  return tokens;
}

void exercise(std::string_view schema, JsonOptions options) try {
  static const auto index = std::make_shared<TokenIndex>(
      std::vector<std::string_view>(vocabulary().begin(), vocabulary().end()));
  Grammar grammar;
  Budget budget(200'000);
  const Term term = JsonTerms(grammar, schema, options, budget).document();
  Matcher matcher(std::move(grammar), index);
  Matcher::State state = matcher.start(term);
  fuzz::accept();
  std::minstd_rand random(schema.size());
  std::string text;
  for (int step = 0; step < 24; ++step) {
    const TokenMask mask = matcher.mask(state);
    std::vector<Token> allowed;
    for (Token token = 0; token < std::ssize(vocabulary()); ++token) {
      const bool continues = matcher.advance(state, vocabulary()[token]) != Matcher::State::dead;
      if (continues != allows(mask, token)) std::abort();
      if (continues) allowed.push_back(token);
    }
    if (matcher.may_end(state) && !json::try_parse(text)) std::abort();
    if (allowed.empty()) {
      if (!matcher.may_end(state)) std::abort();
      return;
    }
    const std::string& next = vocabulary()[allowed[random() % allowed.size()]];
    text += next;
    state = matcher.trim(matcher.advance(state, next), 100);
  }
} catch (const Error& error) {
  fuzz::require_refusal(error, ErrorKind::invalid_argument);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string schema(data, data + size);
  if (!schema.starts_with('{')) {
    std::string pattern;
    json::escape(pattern, schema);
    schema = concat(R"({"type": "string", "pattern": ")", pattern, "\"}");
  }
  exercise(schema, {.lenient = size % 4 == 0, .any_order = size % 3 == 0});
  return 0;
}
