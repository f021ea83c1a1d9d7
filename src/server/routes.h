#pragma once

#include <string_view>
#include <variant>

#include "server/protocols/protocol.h"
#include "server/service.h"

namespace weir::server {

struct Route {
  /// A GET, answered at once on the I/O thread.
  using Describe = HttpResponse (*)(const Service&, const HttpHead&);
  /// A POST, answered off the I/O thread without the engine.
  using Compute = Json (*)(const Cursor& body, const Context&);
  /// A POST that generates.
  using Translate = Task (*)(const Cursor& body, const Context&);
  /// A POST that decides.
  using Decide = decltype(&translate_decision);

  std::string_view path;  ///< One that ends in a slash takes everything below it.
  std::variant<Describe, Compute, Translate, Decide> handler;
  bool open = false;  ///< It needs neither the API key nor a warm engine.

  std::string_view method() const {
    return std::holds_alternative<Describe>(handler) ? "GET" : "POST";
  }
};

/// Null if there is none.
const Route* find_route(std::string_view path);

Dialect dialect_of(const HttpHead& head);

}  // namespace weir::server
