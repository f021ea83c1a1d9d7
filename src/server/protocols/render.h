// vLLM's render routes. Its router asks for a request's tokens, to find the replica that has them.
#pragma once

#include "server/protocols/protocol.h"

namespace weir::server {

Json render_chat_completion(const Cursor& body, const Context& context);
Json render_completion(const Cursor& body, const Context& context);
Json render_response(const Cursor& body, const Context& context);

}  // namespace weir::server
