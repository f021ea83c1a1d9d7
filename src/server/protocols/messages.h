// Anthropic's Messages: what its translator and its writer share.
#pragma once

#include <memory>
#include <string_view>

#include "server/protocols/protocol.h"

namespace weir::server {

/// Every thinking block's signature starts so. Reasoning that the client asked not to see follows
/// it, and thus comes back with the history.
inline constexpr std::string_view signature_prefix = "weir:";

std::unique_ptr<Writer> make_message_writer(const Context& context, int max_tokens,
                                            bool omit_thinking);

}  // namespace weir::server
