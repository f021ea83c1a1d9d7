#pragma once

#include <string_view>
#include <variant>

#include "server/protocols/protocol.h"
#include "server/service.h"

namespace weir::server {

struct Route {
  /// Answered at once, on the I/O thread.
  using Describe = HttpResponse (*)(Service&, const HttpHead&);
  /// Answered off the I/O thread, without loading a model.
  using Inspect = Json (*)(const Cursor& body, Service&);
  /// Answered off the I/O thread, with a model's tokenizer and template.
  using Compute = Json (*)(const Cursor& body, const Context&);
  /// Work for a model's engine.
  using Translate = Task (*)(const Cursor& body, const Context&);
  /// The same for a decision, whose body may be multipart.
  using Decide = decltype(&translate_decision);

  std::string_view path;  ///< One that ends in a slash takes everything below it.
  std::variant<Describe, Inspect, Compute, Translate, Decide> handler;
  Use use = Use::writing;
  bool open = false;  ///< It needs neither the API key nor the models.
  std::string_view method = std::holds_alternative<Describe>(handler) ? "GET" : "POST";
};

/// The first with that path and method, else the first with that path. Null if there is none.
const Route* find_route(std::string_view path, std::string_view method = "POST");

/// The refusal of a path that has no route.
ApiError no_route(std::string_view path);

Dialect dialect_of(const HttpHead& head);

}  // namespace weir::server
