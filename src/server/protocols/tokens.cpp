// /tokenize and /detokenize, as vLLM has them.

#include <functional>

#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace weir::server {

Json tokenize(const Cursor& body, const Context& context) {
  allow(body, {"model"});
  Request unused;
  const Cursor content = body["content"];  // llama.cpp's name for the prompt.
  const Cursor text = content ? content : body["prompt"];
  const std::vector<Token> tokens = body["messages"]
                                        ? read_chat_prompt(body, context, unused).tokens
                                        : context.model.tokenize(text.text());
  const bool spelt = body["return_token_strs"].boolean_or(false);
  const auto spelling = [&](Token token) { return context.model.detokenize({&token, 1}); };
  Json reply = Json::object({{"count", tokens.size()}, {"max_model_len", context.context}});
  reply.add("tokens", flat_array(tokens, std::identity()));
  reply.add("token_strs", spelt ? flat_array(tokens, spelling) : Json());
  return reply;
}

Json detokenize(const Cursor& body, const Context& context) {
  allow(body, {"model"});
  const std::vector<Token> tokens = read_tokens(body["tokens"], context.model);
  return Json::object({{"prompt", context.model.detokenize(tokens)}});
}

}  // namespace weir::server
