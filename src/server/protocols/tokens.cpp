// /tokenize and /detokenize, as vLLM has them.

#include "server/protocols/reading.h"

namespace weir::server {

Json tokenize(const Field& body, const Context& context) {
  allow(body, {"model"});
  Request unused;
  const std::vector<Token> tokens =
      body["messages"] ? read_chat_prompt(body, context, unused).tokens
                       : context.model.tokenize(body["content"].otherwise(body["prompt"]).text());
  const bool spelt = body["return_token_strs"].flag().value_or(false);
  Json ids = Json::array();
  Json spellings = spelt ? Json::array() : Json();
  for (const Token token : tokens) {
    ids.push(token);
    if (spelt) spellings.push(context.model.detokenize({&token, 1}));
  }
  Json reply = Json::object({{"count", tokens.size()}, {"max_model_len", context.context}});
  reply.add("tokens", std::move(ids));
  reply.add("token_strs", std::move(spellings));
  return reply;
}

Json detokenize(const Field& body, const Context& context) {
  allow(body, {"model"});
  const std::vector<Token> tokens = read_tokens(body["tokens"], context.model);
  return Json::object({{"prompt", context.model.detokenize(tokens)}});
}

}  // namespace weir::server
