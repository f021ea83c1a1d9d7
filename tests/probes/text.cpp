// Answers each line of standard input, a JSON object, with one line of JSON. A failure gives
// {"error": MESSAGE}. The requests are:
//   {"tokenizer": PATH}                      loads a tokenizer.json
//   {"tokens": [...], "types", "merges", "pre"}   loads a vocabulary
//   {"encode": TEXT}                         {"ids", "decoded"}
//   {"template", "variables"}                {"text"}
//   {"template", "messages", "tools", "think", "arguments", "effort", "bos", "eos", "stock"}
//                                            {"text", "ids", "turns"}
#include <iostream>
#include <optional>

#include "chat/prompter.h"
#include "jinja/json.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/template.h"
#include "os/file.h"
#include "weir/error.h"

namespace {

using namespace weir;
using namespace weir::jinja;

std::string string_of(const Value& value) { return to_string(value).text().bytes(); }

List items_of(const Value& value) { return iterate(value).items(); }

List ids_of(const std::vector<Token>& tokens) { return {tokens.begin(), tokens.end()}; }

text::Vocabulary vocabulary_of(const Value& request) {
  text::Vocabulary vocabulary{.pre_tokenizer = string_of(request["pre"])};
  for (const Value& token : request["tokens"].items())
    vocabulary.tokens.push_back(string_of(token));
  for (const Value& merge : request["merges"].items())
    vocabulary.merges.push_back(string_of(merge));
  for (const Value& type : request["types"].items()) {
    vocabulary.types.push_back(static_cast<text::TokenType>(type.integer()));
  }
  return vocabulary;
}

Conversation conversation_of(const Value& request) {
  Conversation conversation{.template_arguments = string_of(request["arguments"]),
                            .reasoning_effort = string_of(request["effort"])};
  for (const Value& given : request["messages"].items()) {
    Message message{.role = string_of(given["role"]),
                    .content = string_of(given["content"]),
                    .reasoning = string_of(given["reasoning_content"])};
    for (const Value& call : items_of(given["tool_calls"])) {
      message.tool_calls.push_back({string_of(call["id"]), string_of(call["function"]["name"]),
                                    to_json(call["function"]["arguments"]).bytes()});
    }
    conversation.messages.push_back(message);
  }
  for (const Value& tool : items_of(request["tools"]))
    conversation.tools.push_back(string_of(tool));
  if (!request["think"].is_nothing()) conversation.think = request["think"].truthy();
  if (request["stock"].truthy()) conversation.departures = Departures::none();
  return conversation;
}

Dict answer(const Value& request, text::Tokenizer& tokenizer) {
  if (request["tokenizer"].is_defined()) {
    tokenizer = text::Tokenizer::from_json(read_text_file(request["tokenizer"].bytes()));
    return {{"size", tokenizer.size()}};
  }
  if (request["tokens"].is_defined()) {
    tokenizer = text::Tokenizer(vocabulary_of(request));
    return {{"size", tokenizer.size()}};
  }
  if (request["encode"].is_defined()) {
    const auto tokens = tokenizer.encode_document(request["encode"].bytes());
    return {{"ids", ids_of(tokens)}, {"decoded", tokenizer.decode(tokens)}};
  }
  if (request["variables"].is_defined()) {
    return {{"text", Template(request["template"].bytes()).render(request["variables"].dict())}};
  }
  const chat::Prompter prompter(tokenizer, {string_of(request["template"]),
                                            string_of(request["bos"]), string_of(request["eos"])});
  const Conversation conversation = conversation_of(request);
  const Prompt prompt = prompter.render(conversation);
  return {{"text", prompter.render_text(conversation)},
          {"ids", ids_of(prompt.tokens)},
          {"turns", ids_of(prompt.turns)}};
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  text::Tokenizer tokenizer(text::byte_vocabulary());
  for (std::string line; std::getline(std::cin, line);) {
    Dict reply;
    try {
      reply = answer(parse_json(line).value_or(Value()), tokenizer);
    } catch (const Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << to_json(reply).bytes() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
