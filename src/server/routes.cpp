#include "server/routes.h"

#include <array>

#include "server/page.h"
#include "server/protocols/render.h"
#include "server/status.h"

namespace weir::server {
namespace {

constexpr std::array routes = {
    Route{"/v1/chat/completions", translate_chat_completion},
    Route{"/v1/completions", translate_completion},
    Route{"/v1/responses", translate_response},
    Route{"/v1/messages", translate_message},
    Route{"/v1/messages/count_tokens", count_message_tokens},
    Route{"/v1/systemone", translate_decision},
    Route{"/v1/models", describe_models},
    Route{"/v1/models/", describe_model},
    Route{"/v1/chat/completions/render", render_chat_completion},
    Route{"/v1/completions/render", render_completion},
    Route{"/v1/responses/render", render_response},
    Route{"/tokenize", tokenize},
    Route{"/detokenize", detokenize},
    Route{"/tokenizer_info", describe_tokenizer},
    Route{"/health", describe_health, true},
    Route{"/metrics", describe_metrics},
    Route{"/version", describe_version},
    Route{"/server_info", describe_server},
    Route{"/assets/", describe_page, true},
};

constexpr Route home = {"/", describe_page, true};

}  // namespace

const Route* find_route(std::string_view path) {
  if (path == home.path) return &home;
  for (const Route& route : routes) {
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path)
      return &route;
  }
  return nullptr;
}

Dialect dialect_of(const HttpHead& head) {
  if (head.path.starts_with("/v1/systemone") || !head.header("x-typesafe-sdk").empty()) {
    return Dialect::typesafe;
  }
  const bool anthropic =
      head.path.starts_with("/v1/messages") || !head.header("anthropic-version").empty();
  return anthropic ? Dialect::anthropic : Dialect::openai;
}

}  // namespace weir::server
