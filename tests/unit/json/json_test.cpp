#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "json/cursor.h"
#include "json/input.h"
#include "json/parse.h"

namespace weir::json {
namespace {

TEST(Json, KeepsOrderAndSpelling) {
  const std::string text = R"({"z":1.0,"a":[1E5,-2,100000000000000000000,null,true],"é":"\n"})";
  EXPECT_EQ(parse(text).dump(), text);
  EXPECT_EQ(parse(text).dump(python_style),
            R"({"z": 1.0, "a": [100000.0, -2, 100000000000000000000, null, true], "é": "\n"})");
}

TEST(Json, ARepeatedKeyKeepsItsFirstPositionAndItsLastValue) {
  for (const int others : {1, 40}) {
    std::string text = R"({"a":1,)";
    for (int i = 0; i < others; ++i) text += concat('"', i, "\":0,");
    const Json object = parse(text + R"("a":2})");
    EXPECT_EQ(std::ssize(object.keys()), 1 + others);
    EXPECT_EQ(object.items().front().text(), "2");
  }
}

TEST(Json, ChangingACopyLeavesTheOriginal) {
  const Json original = parse(R"({"b":{"y":[]},"a":1})");
  Json copy = original;
  copy.member("b").add("x", 2);
  EXPECT_EQ(original.dump(), R"({"b":{"y":[]},"a":1})");
  EXPECT_EQ(copy.dump({.indented = true, .sort_keys = true}),
            "{\n \"a\": 1,\n \"b\": {\n  \"x\": 2,\n  \"y\": []\n }\n}");
}

TEST(Json, ALineCannotControlATerminal) {
  EXPECT_EQ(Json("\x1B\x7F\xC2\x9B\xC2\xA0\xFF").line(), "\"\\u001b\\u007f\\u009b\u00A0\uFFFD\"\n");
}

TEST(Json, GivesEveryFloatBack) {
  std::mt19937 random;
  for (int i = 0; i < 10'000; ++i) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    const Json read = parse(Json(value).dump());
    if (!std::isfinite(value)) {
      EXPECT_TRUE(read.is_null());
    } else {
      EXPECT_EQ(std::strtof(read.text().c_str(), nullptr), value);
    }
  }
}

TEST(Parse, StopsAtItsLimitsAndNoSooner) {
  EXPECT_NO_THROW(parse("[[[]]]", {.max_depth = 3}));
  EXPECT_THROW(parse("[[[]]]", {.max_depth = 2}), ParseError);
  EXPECT_NO_THROW(parse(R"({"a":0,"b":0})", {.max_values = 3}));
  EXPECT_THROW(parse(R"({"a":0,"b":0})", {.max_values = 2}), ParseError);
  EXPECT_EQ(parse("1e999", {.huge_numbers = true}).dump(python_style), "Infinity");
  EXPECT_THROW(parse("1e999"), ParseError);
}

TEST(Parse, RepairsOnlyUnlessStrict) {
  for (const char* text : {R"("\ud83d")", "\uFEFF\"\uFFFD\""}) {
    EXPECT_EQ(parse(text).text(), "\uFFFD");
    EXPECT_FALSE(try_parse(text));
  }
  EXPECT_THROW(parse(std::string("1\0", 2)), ParseError);
}

TEST(Input, KeepsOneLineEndOrTabAfterEachQuotationMark) {
  const Input input("[\r\n\t1,\n\"a\t\t\" \n \n]");
  EXPECT_EQ(std::string(input.begin(), input.end()), "[\r  1, \"a\t \" \n  ]");
}

TEST(Cursor, ThrowsItsDocumentsErrorWithThePath) {
  struct Plain final : Document {
    using Document::Document;
    std::exception_ptr error(const Cursor& at, const Fault& fault) const override {
      return std::make_exception_ptr(
          std::domain_error(concat(format_field(at.path()), ' ', fault.problem)));
    }
  };
  const Cursor root(std::make_shared<Plain>(parse(R"({"a":[1.0,{"b":true}],"n":null})")));
  const auto message = [](const Cursor& field) -> std::string {
    try {
      return concat(field.integer(0, 1));
    } catch (const std::domain_error& error) {
      return error.what();
    }
  };
  EXPECT_EQ(message(root["a"].items()[0]), "1");
  EXPECT_EQ(message(root["a"].items()[1]["b"]), "a[1].b must be a number, not a boolean");
  EXPECT_EQ(message(root["n"]["x y"]), "n.'x y' is required");
}

}  // namespace
}  // namespace weir::json
