// What structured output costs a token: mask_cost GGUF TEXTFILE
// The GGUF gives the vocabulary, and needs no tensors. The text fills the documents' strings.
// As in a request, each document gets a new matcher, which has nothing cached.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iterator>
#include <numeric>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "grammar/json.h"
#include "grammar/matcher.h"
#include "json/json.h"
#include "text/tokenizer.h"

namespace {

using namespace weir;
using namespace weir::grammar;

constexpr int documents = 10;

class Stopwatch {
 public:
  double lap_ms() {
    const auto start = std::exchange(last_, std::chrono::steady_clock::now());
    return std::chrono::duration<double, std::milli>(last_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

class Prose {
 public:
  explicit Prose(const char* path) {
    std::ifstream file(path);
    words_.assign(std::istream_iterator<std::string>(file), {});
    if (std::ranges::none_of(words_, is_latin))
      fail(ErrorKind::invalid_argument, "no words in ", path);
  }

  /// The next words, as a JSON string.
  std::string take(int count, bool latin_only = false) {
    std::string text = "\"";
    while (count > 0) {
      const std::string& word = words_[next_++ % words_.size()];
      if (latin_only && !is_latin(word)) continue;
      json::escape(text, word);
      text += --count > 0 ? ' ' : '"';
    }
    return text;
  }

  std::size_t number() { return next_++ * 7919 % 1000; }

 private:
  static bool is_latin(const std::string& word) {
    return std::ranges::all_of(word, [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; });
  }

  std::vector<std::string> words_;
  std::size_t next_ = 0;
};

struct Workload {
  const char* name;
  std::string_view schema;
  std::function<std::string(Prose&)> document;
};

std::string people(Prose& prose) {
  std::string text = "{\n  \"people\": [";
  for (int i = 0; i < 8; ++i) {
    text +=
        concat(i ? "," : "", "\n    {\n      \"name\": ", prose.take(2),
               ",\n      \"score\": ", prose.number(),
               ",\n      \"role\": \"reader\",\n      \"born\": \"1990-04-17\",\n      \"note\": ",
               prose.take(12), "\n    }");
  }
  return text + "\n  ]\n}";
}

std::string tree(Prose& prose, int depth) {
  const std::string children = depth ? tree(prose, depth - 1) + ", " + tree(prose, depth - 1) : "";
  return concat(R"({"label": )", prose.take(3), R"(, "children": [)", children, "]}");
}

std::vector<Workload> workloads() {
  return {
      {"any object", any_object, people},
      {"list of records", R"({"type": "object", "required": ["people"], "properties": {"people": {
         "type": "array", "maxItems": 20, "items": {"type": "object", "properties": {
           "name": {"type": "string"}, "score": {"type": "integer", "minimum": 0, "maximum": 999},
           "role": {"enum": ["reader", "writer"]}, "born": {"type": "string", "format": "date"},
           "note": {"type": ["string", "null"]}}, "required": ["name", "score"]}}}})",
       people},
      {"recursive tree", R"({"type": "object", "required": ["label"], "properties": {
         "label": {"type": "string"}, "children": {"type": "array", "items": {"$ref": "#"}}}})",
       [](Prose& prose) { return tree(prose, 4); }},
      {"short object", R"({"type": "object", "required": ["city", "days"], "properties": {
         "city": {"type": "string"}, "days": {"type": "integer"}}})",
       [](Prose& prose) {
         return concat(R"({"city": )", prose.take(2), R"(, "days": )", prose.number(), "}");
       }},
      {"maxLength 2000", R"({"type": "string", "maxLength": 2000})",
       [](Prose& prose) { return prose.take(200); }},
      {"^[A-Za-z ]{1,600}$", R"({"type": "string", "pattern": "^[A-Za-z ]{1,600}$"})",
       [](Prose& prose) { return prose.take(60, true); }},
      {"^[^aeiou]*a.{1,600}$", R"({"type": "string", "pattern": "^[^aeiou]*a.{1,600}$"})",
       [](Prose& prose) { return "\"a" + prose.take(60).substr(1); }},
      {"e-mail address", R"({"type": "string", "format": "email"})",
       [](Prose&) { return R"("first.second@mail.example.org")"; }},
  };
}

void report(const char* name, std::vector<double> ms, double compile_ms) {
  std::sort(ms.begin(), ms.end());
  const double mean = std::accumulate(ms.begin(), ms.end(), 0.0) / std::ssize(ms);
  std::printf("%-22s %7zu %8.3f %8.3f %8.3f %11.2f\n", name, ms.size(), mean,
              ms[ms.size() * 99 / 100], ms.back(), compile_ms);
}

text::Tokenizer read_tokenizer(const char* gguf) {
  ModelFiles files;
  const auto stored = checkpoint::open(gguf, files)->text().vocabulary;
  if (!stored) fail(ErrorKind::bad_model, quote(gguf), " has no vocabulary");
  text::Vocabulary vocabulary{stored->tokens, {}, stored->merges, stored->pre_tokenizer};
  for (const std::int32_t type : stored->types) vocabulary.types.push_back(text::TokenType{type});
  return text::Tokenizer(vocabulary);
}

void run(const char* gguf, Prose prose) {
  const text::Tokenizer tokenizer = read_tokenizer(gguf);
  Stopwatch watch;
  std::vector<std::string_view> bytes(tokenizer.size());
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (!tokenizer.is_control(token)) bytes[token] = tokenizer.bytes(token);
  }
  const auto index = std::make_shared<TokenIndex>(bytes);
  std::printf("%d tokens, indexed in %.0f ms\n", tokenizer.size(), watch.lap_ms());
  std::printf("%-22s %7s %8s %8s %8s %11s\n", "", "tokens", "mean ms", "p99 ms", "max ms",
              "compile ms");

  std::vector<double> all;
  double all_compile_ms = 0;
  for (const auto& [name, schema, document] : workloads()) {
    std::vector<double> ms;
    double compile_ms = 0;
    for (int i = 0; i < documents; ++i) {
      const std::vector<Token> tokens = tokenizer.encode(document(prose));
      watch.lap_ms();
      Grammar grammar;
      Budget budget;
      const Term term = JsonTerms(grammar, schema, {}, budget).document();
      Matcher matcher(std::move(grammar), index);
      Matcher::State state = matcher.start(term);
      compile_ms += watch.lap_ms() / documents;
      for (const Token token : tokens) {
        if (!allows(matcher.mask(state), token))
          fail(ErrorKind::internal, name, " was not admitted");
        state = matcher.trim(matcher.advance(state, bytes[token]));
        ms.push_back(watch.lap_ms());
      }
    }
    report(name, ms, compile_ms);
    all.insert(all.end(), ms.begin(), ms.end());
    all_compile_ms += compile_ms;
  }
  report("all", all, all_compile_ms / std::ssize(workloads()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: mask_cost GGUF TEXTFILE\n", stderr);
    return 2;
  }
  run(argv[1], Prose(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "mask_cost: %s\n", error.what());
  return 1;
}
