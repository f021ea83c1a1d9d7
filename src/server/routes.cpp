#include "server/routes.h"

#include <array>

#include "server/ollama_status.h"
#include "server/page.h"
#include "server/protocols/ollama.h"
#include "server/protocols/render.h"
#include "server/status.h"
#include "server/stored_responses.h"

namespace weir::server {
namespace {

constexpr std::array routes = {
    Route{"/v1/chat/completions", translate_chat_completion},
    Route{"/v1/completions", translate_completion},
    Route{"/v1/responses", translate_response},
    Route{"/v1/messages", translate_message},
    Route{"/v1/messages/count_tokens", count_message_tokens},
    Route{"/v1/systemone", translate_decision, Use::deciding},
    Route{"/v1/embeddings", translate_embeddings, Use::embedding},
    Route{"/v1/rerank", translate_rerank, Use::ranking},
    Route{"/rerank", translate_rerank, Use::ranking},
    Route{"/infill", translate_infill, Use::infill},
    Route{"/v1/models", describe_models},
    Route{"/v1/models/", describe_model},
    Route{"/v1/chat/completions/render", render_chat_completion},
    Route{"/v1/completions/render", render_completion},
    Route{"/v1/responses/render", render_response},
    Route{"/v1/responses/input_tokens", count_response_tokens},
    Route{"/v1/responses/", describe_response},
    Route{.path = "/v1/responses/", .handler = delete_response, .method = "DELETE"},
    Route{"/api/chat", translate_ollama_chat},
    Route{"/api/generate", translate_ollama_generate},
    Route{"/api/embed", translate_ollama_embed, Use::embedding},
    Route{"/api/embeddings", translate_ollama_embedding, Use::embedding},
    Route{"/api/tags", list_ollama_models},
    Route{"/api/ps", list_loaded_models},
    Route{"/api/show", show_model},
    Route{"/api/version", describe_ollama_version},
    Route{"/apply-template", apply_template},
    Route{"/props", describe_properties},
    Route{"/tokenize", tokenize},
    Route{"/detokenize", detokenize},
    Route{"/tokenizer_info", describe_tokenizer},
    Route{.path = "/health", .handler = describe_health, .open = true},
    Route{"/metrics", describe_metrics},
    Route{"/version", describe_version},
    Route{"/server_info", describe_server},
    Route{.path = "/assets/", .handler = describe_page, .open = true},
};

constexpr Route home = {.path = "/", .handler = describe_page, .open = true};

}  // namespace

const Route* find_route(std::string_view path, std::string_view method) {
  if (path == home.path) return &home;
  const Route* found = nullptr;
  for (const Route& route : routes) {
    if (route.path.ends_with('/') ? !path.starts_with(route.path) : path != route.path) continue;
    if (route.method == method) return &route;
    if (!found) found = &route;
  }
  return found;
}

ApiError no_route(std::string_view path) {
  constexpr std::pair<std::string_view, std::string_view> not_offered[] = {
      {"/api/pull", "a request never starts a download; run `weir pull`, and serve that model"},
      {"/api/delete", "a request never deletes a model"},
      {"/api/copy", "give the model an alias, in the file of --config"},
      {"/api/create", "give a model its system prompt and options in the file of --config"},
      {"/api/push", "it uploads nothing"},
      {"/api/blobs", "it takes no model's files"}};
  for (const auto& [start, reason] : not_offered) {
    if (path.starts_with(start))
      return {404, "not_offered", concat("Weir does not offer ", start, ": ", reason)};
  }
  return {404, "not_found",
          concat("there is no route ", quote(path), "; the chat routes are ",
                 "/v1/chat/completions, /v1/responses, /v1/messages and /api/chat")};
}

Dialect dialect_of(const HttpHead& head) {
  if (head.path.starts_with("/api/")) return Dialect::ollama;
  if (head.path.starts_with("/v1/systemone") || !head.header("x-typesafe-sdk").empty()) {
    return Dialect::typesafe;
  }
  const bool anthropic =
      head.path.starts_with("/v1/messages") || !head.header("anthropic-version").empty();
  return anthropic ? Dialect::anthropic : Dialect::openai;
}

}  // namespace weir::server
