#include "server/protocols/render.h"

#include <functional>

#include "base/preparation.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

Json rendered(const Prompt& prompt) {
  Preparation::charge(24 * prompt.tokens.size());
  Json reply = Json::object();
  reply.add("token_ids", flat_array(prompt.tokens, std::identity()));
  return reply;
}

}  // namespace

Json render_chat_completion(const Cursor& body, const Context& context) {
  return rendered(translate_chat_completion(body, context).prompts.front());
}

Json render_response(const Cursor& body, const Context& context) {
  return rendered(translate_response(body, context).prompts.front());
}

Json render_completion(const Cursor& body, const Context& context) {
  Json prompts = Json::array();
  for (const Prompt& prompt : translate_completion(body, context).prompts) {
    prompts.push(rendered(prompt));
  }
  return prompts;
}

}  // namespace weir::server
