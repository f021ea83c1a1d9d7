// Ollama's routes that describe the server. None loads a model.
#pragma once

#include "json/cursor.h"
#include "server/service.h"

namespace weir::server {

HttpResponse list_ollama_models(Service& service, const HttpHead& head);
HttpResponse list_loaded_models(Service& service, const HttpHead& head);
HttpResponse describe_ollama_version(Service& service, const HttpHead& head);
Json show_model(const Cursor& body, Service& service);

}  // namespace weir::server
