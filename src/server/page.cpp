#include "server/page.h"

#include <algorithm>

#include "base/format.h"
#include "server/api_error.h"
#include "server/page_files.h"

namespace weir::server {
namespace {

/// Whatever a reply holds, the browser runs only this server's scripts and reaches no other host.
/// KaTeX sizes some of its drawings with a style attribute.
constexpr const char* policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "style-src-attr 'unsafe-inline'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const char* content_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  if (name.ends_with(".woff2")) return "font/woff2";
  return "text/javascript; charset=utf-8";
}

}  // namespace

HttpResponse describe_page(Service&, const HttpHead& head) {
  const std::string_view path = head.path;
  const std::string_view name = path == "/" ? "index.html" : path.substr(path.find('/', 1) + 1);
  const auto file = std::ranges::find(page_files(), name, &PageFile::name);
  if (file == page_files().end()) {
    throw ApiError(404, "not_found", concat("the page has no file ", quote(name)));
  }
  return {.body = std::string(file->bytes),
          .content_type = content_type(name),
          .headers = {{"Content-Security-Policy", policy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Cache-Control", "no-cache"}}};
}

}  // namespace weir::server
