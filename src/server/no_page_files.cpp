// For a build without the page's libraries.
#include "server/api_error.h"
#include "server/page_files.h"

std::span<const weir::server::PageFile> weir::server::page_files() {
  throw ApiError(404, "not_found",
                 "this Weir was built without the web page, for want of marked, DOMPurify, "
                 "highlight.js or KaTeX; the APIs work");
}
