#pragma once

#include <memory>

#include "server/service.h"

namespace weir::server {

/// Takes one request through the guard to its route.
std::shared_ptr<Receiver> make_call(Service& service, HttpHead head, Responder& responder);

}  // namespace weir::server
