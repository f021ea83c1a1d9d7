// The web page, whose files are part of the program.
#pragma once

#include "server/service.h"

namespace weir::server {

/// "/", or a file under "/assets/".
HttpResponse describe_page(Service& service, const HttpHead& head);

}  // namespace weir::server
