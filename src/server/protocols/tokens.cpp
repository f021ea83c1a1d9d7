// /tokenize and /detokenize, as vLLM has them, and llama.cpp's /apply-template.

#include <functional>

#include "base/preparation.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace weir::server {

Json tokenize(const Cursor& body, const Context& context) {
  allow(body, {"model"});
  Request unused;
  const auto plain = [&] {  // The second of each pair is llama.cpp's name.
    return context.model.tokenize(
        either(body["prompt"], body["content"]).text(),
        either(body["add_special_tokens"], body["add_special"]).boolean_or(true));
  };
  const std::vector<Token> tokens =
      body["messages"] ? read_chat_prompt(body, context, unused).tokens : plain();
  const bool spelt = body["return_token_strs"].boolean_or(false);
  Preparation::charge(tokens.size() * (spelt ? 64 : 24));
  const auto spelling = [&](Token token) { return context.model.detokenize({&token, 1}); };
  Json reply = Json::object({{"count", tokens.size()}, {"max_model_len", context.context}});
  reply.add("tokens", flat_array(tokens, std::identity()));
  reply.add("token_strs", spelt ? flat_array(tokens, spelling) : Json());
  return reply;
}

Json apply_template(const Cursor& body, const Context& context) {
  Request unused;
  const std::vector<Token> tokens = read_chat_prompt(body, context, unused).tokens;
  Preparation::charge(32 * tokens.size());
  return Json::object({{"prompt", context.model.detokenize(tokens)}});
}

Json detokenize(const Cursor& body, const Context& context) {
  allow(body, {"model"});
  const std::vector<Token> tokens = read_tokens(body["tokens"], context.model);
  std::uint64_t bytes = 0;
  for (const Token token : tokens) bytes += context.model.detokenize({&token, 1}).size();
  Preparation::charge(4 * bytes);
  return Json::object({{"prompt", context.model.detokenize(tokens)}});
}

}  // namespace weir::server
