#include <array>
#include <random>
#include <string>

#include "grammar/json.h"
#include "grammar/matcher.h"
#include "support/testing.h"

namespace weir::grammar {
namespace {

using State = Matcher::State;

/// Every byte, then seeded joins of pieces that cross the edges of JSON's tokens and of characters.
const std::vector<std::string>& vocabulary() {
  static const auto tokens = [] {
    const std::vector<std::string> pieces = {"a",
                                             "the",
                                             "Z",
                                             " ",
                                             "é",
                                             "你",
                                             "😀",
                                             "\xE4\xBD",
                                             "\xA0",
                                             "\u2028",
                                             "\"",
                                             "\\",
                                             "n",
                                             "\n",
                                             "u00e",
                                             "\":",
                                             "\",",
                                             "{\"",
                                             "}",
                                             "]",
                                             "[",
                                             ",",
                                             "0",
                                             "19",
                                             ".",
                                             "\xED\xA0",
                                             "true",
                                             "-",
                                             "<",
                                             "@",
                                             std::string(20, 'a')};
    std::vector<std::string> all(256);
    for (int byte = 0; byte < 256; ++byte) all[byte] = static_cast<char>(byte);
    std::mt19937 random(1);
    while (all.size() < 3000) {
      const std::size_t kinds =
          std::array{2UL, 4UL, 8UL, pieces.size()}[std::min(random() % 8, 3UL)];
      std::string& token = all.emplace_back();
      for (auto n = random() % 5; n > 0; --n) token += pieces[random() % kinds];
    }
    all.emplace_back(45, 'a');
    return all;
  }();
  return tokens;
}

struct Compiled {
  explicit Compiled(std::string_view schema, JsonOptions options = {})
      : matcher(make(schema, options)), start(matcher.start(term)) {}

  Matcher make(std::string_view schema, JsonOptions options) {
    static const auto tokens = std::make_shared<TokenIndex>(
        std::vector<std::string_view>(vocabulary().begin(), vocabulary().end()));
    Grammar grammar;
    Budget budget;
    term = JsonTerms(grammar, schema, options, budget).document();
    return {std::move(grammar), tokens};
  }

  bool admits(std::string_view text) { return matcher.may_end(matcher.advance(start, text)); }
  bool may_begin(std::string_view text) { return matcher.advance(start, text) != State::dead; }

  Term term{};
  Matcher matcher;
  State start;
};

testing::AssertionResult refused(std::string_view schema, std::string_view words) {
  return test::fails_with(ErrorKind::invalid_argument, words, [&] { Compiled{schema}; });
}

std::string times(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(Masks, HoldExactlyTheTokensThatContinueTheText) {
  for (const std::string_view schema : {
           R"({"type": "object"})",
           R"({"type": "string", "minLength": 3, "maxLength": 40})",
           R"({"type": "string", "pattern": "^[a-z ]{2,50}$"})",
           R"({"type": "string", "pattern": "^.*Z$", "maxLength": 12})",
           R"({"type": "string", "format": "email"})",
           R"({"anyOf": [{"type": "string", "maxLength": 2}, {"enum": ["thethe", 19]}]})",
           R"({"type": "array", "items": {"type": "number", "maximum": 19.5}, "maxItems": 4})",
           R"({"type": "object", "properties": {"the": false}, "additionalProperties": true})",
       }) {
    std::mt19937 random(2);
    for (int walk = 0; walk < 6; ++walk) {
      Compiled compiled(schema);
      Matcher& matcher = compiled.matcher;
      State state = compiled.start;
      std::string text;
      for (int step = 0; step < 40; ++step) {
        const TokenMask mask = matcher.mask(state);
        std::vector<Token> allowed;
        for (Token token = 0; token < std::ssize(vocabulary()); ++token) {
          const std::string& bytes = vocabulary()[token];
          const bool continues = !bytes.empty() && matcher.advance(state, bytes) != State::dead;
          ASSERT_EQ(allows(mask, token), continues) << schema << text << " + " << bytes;
          if (continues) allowed.push_back(token);
        }
        if (allowed.empty()) {
          ASSERT_TRUE(matcher.may_end(state)) << schema << text;
          break;
        }
        const std::string& next = vocabulary()[allowed[random() % allowed.size()]];
        text += next;
        state = matcher.advance(state, next);
      }
    }
  }
}

TEST(Matcher, GoesOnAfterForgetting) {
  Compiled compiled(R"({"items": {"items": {"maxLength": 3}, "maxItems": 2}})");
  Matcher& matcher = compiled.matcher;
  State state = compiled.start;
  for (const char byte : std::string_view(R"([["é\u00e9", {"k": [1]}], ["abc)")) {
    const TokenMask before = matcher.mask(state);
    state = matcher.trim(state, 0);
    ASSERT_EQ(matcher.mask(state), before);
    state = matcher.advance(state, {&byte, 1});
  }
  EXPECT_EQ(matcher.advance(state, "d"), State::dead);
  EXPECT_TRUE(matcher.may_end(matcher.advance(state, "\"]]")));
}

TEST(Matcher, FollowsAnAmbiguousRecursionWithoutDoubling) {
  Compiled compiled(R"({"anyOf": [{"type": "array", "prefixItems": [{"$ref": "#"}, {"const": 1}]},
                                  {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": 2}]}]})");
  EXPECT_TRUE(compiled.admits(times("[", 2000) + "[]" + times(",1],2]", 1000)));
  EXPECT_FALSE(compiled.may_begin(times("[", 2000) + "[],3"));
}

TEST(Json, StringsAreWellFormed) {
  Compiled string(R"({"type": "string"})");
  EXPECT_TRUE(string.admits(R"("\"\\\/\b\f\n\r\t\u0000\ud83d\uDE00 é😀")"));
  for (const std::string_view bad : {"\n", "\\x", "\\udc", "\\ud83d\"", "\xC0", "\xE0\x80",
                                     "\xED\xA0", "\xF4\x90", "\x80", "\xC3\""}) {
    EXPECT_FALSE(string.may_begin(concat('"', bad))) << quote(bad);
  }
}

TEST(Json, WhiteSpaceAndDigitsCannotRunOn) {
  Compiled any("true");
  EXPECT_TRUE(any.admits("{\n\t\"a\": [ 1, -2.5e-3 ],\n  \"b\":{}\n}"));
  for (const std::string& bad : {times(" ", 1), times("9", 25), concat("[\n", times(" ", 41)),
                                 concat("[\n\n"), concat("1 "), concat("1e999"), concat("01")}) {
    EXPECT_FALSE(any.may_begin(bad)) << bad;
  }
}

TEST(Json, AnExclusiveBoundHoldsForAReaderOfDoubles) {
  Compiled below_one(R"({"type": "number", "exclusiveMaximum": 1})");
  EXPECT_TRUE(below_one.admits("0.9999999999999999"));
  EXPECT_FALSE(below_one.admits("0.99999999999999999"));
}

TEST(Json, NothingLeadsIntoADeadEnd) {
  Compiled loop(R"({"properties": {"a": {"$ref": "#/$defs/loop"}, "b": true}, "$defs": {"loop":
      {"type": "object", "properties": {"next": {"$ref": "#/$defs/loop"}}, "required": ["next"]}}})");
  EXPECT_FALSE(loop.may_begin(R"({"a)"));
  Compiled pairs(R"({"pattern": "^(ab)*$|^c{5}$", "minLength": 3, "maxLength": 4})");
  EXPECT_TRUE(pairs.admits(R"("abab")"));
  EXPECT_FALSE(pairs.may_begin(R"("c)"));
  EXPECT_FALSE(pairs.may_begin(R"("ababa)"));
}

TEST(Json, PropertiesKeepTheSchemasOrderUnlessAsked) {
  const std::string_view schema = R"({"required": ["a"], "properties": {"z": true, "a": true}})";
  Compiled ordered(schema);
  Compiled unordered(schema, {.any_order = true});
  EXPECT_TRUE(ordered.admits(R"({"z": 1, "a": 2})"));
  EXPECT_FALSE(ordered.admits(R"({"a": 2, "z": 1})"));
  EXPECT_TRUE(unordered.admits(R"({"a": 2, "z": 1})"));
  EXPECT_FALSE(unordered.may_begin(R"({"a": 2, "a)"));
  EXPECT_FALSE(unordered.admits(R"({"z": 1})"));
  EXPECT_FALSE(unordered.may_begin(R"({"invented)"));
}

TEST(Json, AnotherSpellingOfANameDoesNotEscapeItsSchema) {
  Compiled compiled(R"({"properties": {"é": {"type": "null"}}, "additionalProperties": true})");
  EXPECT_TRUE(compiled.admits(R"({"\u00e8": 1})"));
  EXPECT_FALSE(compiled.admits(R"({"\u00e9": 1})"));
}

TEST(Json, ReadsWhatZodEmits) {
  Compiled compiled(R"({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object",
    "properties": {
      "mail": {"type": "string", "format": "email", "pattern":
        "^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$"},
      "count": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
      "pair": {"type": "array", "items": [{"$ref": "#/properties/count"}], "additionalItems": false},
      "note": {"anyOf": [{"not": {}}, {"type": ["string", "null"]}]}},
    "additionalProperties": false})");
  EXPECT_TRUE(compiled.admits(R"({"mail": "a.b@c.de", "count": -5, "pair": [1], "note": null})"));
  EXPECT_FALSE(compiled.may_begin(R"({"mail": "a..)"));
  EXPECT_FALSE(compiled.may_begin(R"({"count": 9007199254740992)"));
  EXPECT_FALSE(compiled.may_begin(R"({"pair": [1,)"));
}

TEST(Schema, AKeywordThatCannotBeEnforcedIsRefusedByItsPathOrPassedOver) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"$recursiveRef": "#"})",
       "'#/properties/x/$recursiveRef': this keyword is not supported"},
      {R"({"pattern": "(a)\\1"})", "'#/properties/x/pattern': back-references"},
      {R"({"pattern": "[a"})", "'#/properties/x/pattern': it ends too soon"},
      {R"({"$ref": "other.json"})", "'#/properties/x/$ref': 'other.json' is not in this document"},
      {R"({"$ref": "#/$defs/gone"})", "points at nothing"},
      {R"({"$ref": "#/properties/x"})", "refers to itself"},
      {R"({"type": "text"})", "'#/properties/x/type': 'text' is not a type"},
      {R"({"minLength": -1})", "'#/properties/x/minLength': it must be a whole number"},
      {R"({"multipleOf": 0.123456789})", "'#/properties/x/multipleOf'"},
      {R"({"minProperties": 2})", "'#/properties/x': its minProperties"},
      {R"({"anyOf": [3]})", "'#/properties/x/anyOf/0': a schema must be"},
      {R"({"oneOf": [{"items": {"const": 1}}, {"items": {"const": 2}}]})", "may overlap"},
  };
  for (const auto& [part, words] : cases) {
    const std::string schema = concat(R"({"properties": {"y": {"const": 1}, "x": )", part, "}}");
    EXPECT_TRUE(refused(schema, words)) << part;
    Compiled lenient(schema, {.lenient = true});
    EXPECT_TRUE(lenient.admits(R"({"y": 1, "x": "any"})")) << part;
    EXPECT_FALSE(lenient.admits(R"({"y": 2})")) << part;
  }
  EXPECT_TRUE(refused("{", "not valid JSON"));
  EXPECT_TRUE(refused(R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "allows no value"));
}

TEST(Schema, AHostileOneIsAnError) {
  EXPECT_TRUE(refused(times(" ", 1 << 20) + "{}", "larger than 1"));
  EXPECT_TRUE(refused(times("[", 100'000), "nests deeper than 128"));
  const auto pattern = [](const std::string& source) {
    return R"({"pattern": ")" + source + "\"}";
  };
  EXPECT_TRUE(refused(pattern(times("(", 100'000)), "nest more than 128"));
  EXPECT_TRUE(refused(pattern("((a{999}){999}){999}"), "repeats are too long"));
  EXPECT_TRUE(refused(pattern("(((){9999}){9999}){9999}"), "too complex"));
  EXPECT_TRUE(refused(pattern("a.{40}$"), "'#/pattern'"));
  EXPECT_TRUE(refused(R"({"minLength": 4000000000})", "too complex"));

  std::string unions = R"({"allOf": [true)";
  std::string chain = R"({"$ref": "#/0")";
  for (int i = 0; i < 1000; ++i) {
    unions +=
        concat(R"(, {"anyOf": [{"required": ["a)", i, R"("]}, {"required": ["b)", i, "\"]}]}");
    chain += concat(", \"", i, R"(": {"$ref": "#/)", i + 1, "\"}");
  }
  EXPECT_TRUE(refused(unions + "]}", "'#/allOf': it has over 4096 alternatives"));
  EXPECT_TRUE(refused(chain + "}", "references nest over 128"));
}

}  // namespace
}  // namespace weir::grammar
