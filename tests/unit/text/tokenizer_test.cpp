// What the `tokenizers` library cannot be asked. tests/python compares the rest with it.
#include "text/tokenizer.h"

#include <random>
#include <thread>

#include "base/utf8.h"
#include "support/testing.h"

namespace weir::text {
namespace {

using test::fails_with;
using Tokens = std::vector<Token>;

enum : Token { ab = 256, end_token, think, word, padding };

Tokenizer small_tokenizer() {
  Vocabulary vocabulary = byte_vocabulary();
  using enum TokenType;
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"ab", "<|K|>", "<think>", "word", "[PAD]"});
  vocabulary.types.insert(vocabulary.types.end(),
                          {normal, control, user_defined, user_defined, unused});
  vocabulary.merges = {"a b"};
  vocabulary.pre_tokenizer = "qwen35";
  vocabulary.add_bos = end_token;
  return Tokenizer(vocabulary);
}

/// A small tokenizer.json, with one part replaced.
std::string json_with(std::string_view old = "", std::string_view replacement = "") {
  std::string json = R"({"added_tokens": [{"id": 3, "content": "<K>", "normalized": true}],
      "normalizer": {"type": "NFC"}, "post_processor": null, "decoder": {"type": "ByteLevel"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "K": 4}, "merges": [["a", "b"]]}})";
  return json.replace(json.find(old), old.size(), replacement);
}

TEST(Tokenizer, TellsWhatEachIdIs) {
  const Tokenizer tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.bytes(' '), " ");
  EXPECT_EQ(tokenizer.find("ab"), ab);
  EXPECT_EQ(tokenizer.find("<think>"), think);
  EXPECT_EQ(tokenizer.find("<think>x"), std::nullopt);
  for (const Token missing : Tokens{-1, padding, 1 << 30}) {
    EXPECT_FALSE(tokenizer.contains(missing) || tokenizer.is_control(missing));
  }
  EXPECT_TRUE(tokenizer.is_special(end_token) && tokenizer.is_control(think));
  EXPECT_FALSE(tokenizer.is_special(think) || tokenizer.is_control(word));
  EXPECT_EQ(tokenizer.encode_document("ab"), (Tokens{end_token, ab}));
}

TEST(Tokenizer, AControlTokenWithOneByteOfAUsersIsText) {
  const Tokenizer tokenizer = small_tokenizer();
  for (const std::string_view spelling : {"<|K|>", "<think>"}) {
    ASSERT_EQ(tokenizer.encode(spelling).size(), 1U);
    for (std::size_t i = 0; i < spelling.size(); ++i) {
      MarkedText text;
      for (std::size_t j = 0; j < spelling.size(); ++j) text.append(spelling.substr(j, 1), i == j);
      EXPECT_EQ(tokenizer.encode(text), Tokens(spelling.begin(), spelling.end()));
    }
  }
}

TEST(Tokenizer, MarksChangeNothingElse) {
  MarkedText text("<think>a");
  text.append("bword", true);
  text.append("<|K|>");
  EXPECT_EQ(small_tokenizer().encode(text), (Tokens{think, ab, word, end_token}));
}

TEST(Tokenizer, NormalisingMakesNoControlToken) {
  EXPECT_EQ(Tokenizer::from_json(json_with()).encode("<\u212A><K>"), (Tokens{4, 3}));
}

TEST(Tokenizer, AnyBytesComeBack) {
  const Tokenizer tokenizer(byte_vocabulary());
  EXPECT_EQ(small_tokenizer().encode("a\xFF"
                                     "ab\xE4\xBD"),
            (Tokens{'a', 0xFF, ab, 0xE4, 0xBD}));
  std::mt19937 random(1);
  std::string bytes(100'000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(bytes)), bytes);
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer = small_tokenizer();
  std::string text;
  for (int i = 0; i < 5000; ++i) text += "ab e\u0301 <think>";
  const Tokens expected = tokenizer.encode(text);
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads)
    thread = std::jthread([&] { EXPECT_EQ(tokenizer.encode(text), expected); });
}

TEST(Tokenizer, NamesWhatIsUnsupportedOrDamaged) {
  const char* const cases[][3] = {
      {"NFC", "NFKC", "normalizer 'NFKC'"},
      {"BPE", "Unigram", "model 'Unigram'"},
      {R"("BPE")", R"("BPE", "byte_fallback": true)", "byte_fallback"},
      {R"("BPE")", R"("BPE", "dropout": 0.1)", "dropout"},
      {R"(ByteLevel", "add)", R"(Metaspace", "add)", "pre-tokenizer 'Metaspace'"},
      {R"(ByteLevel", "add)", R"(Split", "behavior": "Removed", "add)", "'Removed'"},
      {R"(ByteLevel", "add)", R"(Split", "behavior": "Isolated", "pattern": {"Regex": "("}, "add)",
       "pattern '('"},
      {"false", "true", "add_prefix_space"},
      {"null", R"({"type": "BertProcessing"})", "'BertProcessing'"},
      {"ByteLevel", "WordPiece", "decoder 'WordPiece'"},
      {"]]}}", "]", "stops being JSON"},
      {R"(["a", "b"])", R"(["a", "c"])", "need 'c'"},
      {R"(["a", "b"])", R"(["a"])", "not a pair"},
      {R"(["a", "b"])", R"("ab")", "not a pair"},
      {": 2", ": -2", "bad entry"},
      {": 2", ": 4000000000", "id 4000000000"},
      {": 3", ": 2000000000", "id 2000000000"},
      {": 3", ": 18446744073709551615", "no valid id"},  // -1, if compared as signed.
      {": 3", ": 9223372036854775811", "no valid id"},   // 3, if cut to 32 bits.
      {R"("<K>")", "7", "damaged"},
  };
  for (const auto& parts : cases) {
    EXPECT_TRUE(fails_with(ErrorKind::bad_model, parts[2],
                           [&] { Tokenizer::from_json(json_with(parts[0], parts[1])); }));
  }
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.add_bos = 256;
  EXPECT_TRUE(fails_with(ErrorKind::bad_model, "id 256", [&] { Tokenizer{vocabulary}; }));
  vocabulary.pre_tokenizer = "tekken";
  EXPECT_TRUE(fails_with(ErrorKind::bad_model, "'tekken'", [&] { Tokenizer{vocabulary}; }));
}

TEST(Utf8Decoder, ReplacesEachLongestBrokenStartOnceHoweverItIsFed) {
  const std::string bytes =
      "é\xF0\x9F\x91"
      "x\xED\xA0\x80\xC0\xAF👋\xF4\x90\xE4\xBD";
  const std::string expected = "é�x�����👋���";
  EXPECT_EQ(replace_invalid(bytes), expected);
  Utf8Decoder decoder;
  std::string text;
  for (const char byte : bytes) text += decoder.feed({&byte, 1});
  EXPECT_EQ(text + decoder.flush(), expected);
}

}  // namespace
}  // namespace weir::text
