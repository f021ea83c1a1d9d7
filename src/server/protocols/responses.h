// OpenAI's Responses, stateless: what its translator tells its writer.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/protocols/protocol.h"

namespace weir::server {

/// A tool as the client knows it. The model sees one flat list of functions.
struct ClientTool {
  std::string name;
  std::string space;    ///< Its namespace, or empty.
  bool custom = false;  ///< It takes free text, which the model gives as the argument `input`.
};

/// `tools` is keyed by the model's names. Every response object repeats the members of `settings`.
std::unique_ptr<Writer> make_response_writer(const Context& context,
                                             std::map<std::string, ClientTool> tools,
                                             Json settings);

}  // namespace weir::server
