// The routes below /v1/responses/ID.
#pragma once

#include "server/service.h"

namespace weir::server {

/// The response itself, or with /input_items, a page of all that it was given.
HttpResponse describe_response(Service& service, const HttpHead& head);
HttpResponse delete_response(Service& service, const HttpHead& head);

}  // namespace weir::server
