// Ollama's API: the routes that run a model.
#pragma once

#include "server/protocols/protocol.h"

namespace weir::server {

Task translate_ollama_chat(const Cursor& body, const Context& context);
Task translate_ollama_generate(const Cursor& body, const Context& context);
Task translate_ollama_embed(const Cursor& body, const Context& context);
Task translate_ollama_embedding(const Cursor& body, const Context& context);

/// Whether this is a chat or a generation with nothing to answer, which loads or unloads its model.
bool only_names_model(std::string_view path, const Cursor& body);
/// The answer to that. `reason` is "load" or "unload".
Json residence_reply(std::string_view path, std::string_view model, std::string_view reason);

/// What each reply says of its request.
struct OllamaEnvelope {
  OllamaEnvelope(const Cursor& body, const Context& context);

  void add_durations(Json& reply) const;

  std::string model;  ///< As the client spelt it.
  std::chrono::steady_clock::time_point arrival;
  std::chrono::nanoseconds load_time;
};

enum class OllamaRoute { chat, generate };

/// With `history`, the reply has the `context` that a next request may go on from.
std::unique_ptr<Writer> make_ollama_writer(OllamaRoute route, const Cursor& body,
                                           const Context& context,
                                           std::optional<std::vector<Token>> history = {});

}  // namespace weir::server
