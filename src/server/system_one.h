#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/exchange.h"
#include "weir/decide.h"

namespace weir::server {

/// POST /v1/systemone. Off the I/O thread, it reads a body and starts its decision. The exchange
/// gets the answer or the refusal later; with a refusal, there is no decision to cancel.
std::optional<PendingDecision> start_decision(Service& service,
                                              const std::shared_ptr<Exchange>& exchange,
                                              std::string body);

}  // namespace weir::server
