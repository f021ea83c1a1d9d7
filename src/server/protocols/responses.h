// OpenAI's Responses: what its translator's parts and its writer share.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/protocols/protocol.h"
#include "server/protocols/toolbox.h"

namespace weir::server {

/// A tool as the client knows it. The model sees one flat list of functions.
struct ClientTool {
  std::string name;
  std::string space;    ///< Its namespace, or empty.
  bool custom = false;  ///< It takes free text, which the model gives as the argument `input`.
};

/// The model's name for the tool of a past call, or of a choice.
std::string flat_name(const Cursor& item);

class ResponseTools {
 public:
  /// Those that a history brings in may be known already.
  void add(const Cursor& list, bool may_repeat = false);
  void choose(const Cursor& choice);

  Toolbox box;
  std::map<std::string, ClientTool> by_name;

 private:
  void add_one(const Cursor& tool, const std::string& space, std::string description,
               bool may_repeat);
};

/// `instructions`, the stored turns and `input`, which may also add tools and set the effort.
/// Unless `stored` is null, it gets the turn before this one, and this one's input.
Conversation read_history(const Cursor& body, const Context& context, ResponseTools& tools,
                          StoredResponse* stored);

/// `tools` is keyed by the model's names. Every response object repeats the members of `settings`.
/// If there is `stored`, the response joins it, and it goes into the store.
std::unique_ptr<Writer> make_response_writer(const Context& context,
                                             std::map<std::string, ClientTool> tools, Json settings,
                                             std::optional<StoredResponse> stored = {});

}  // namespace weir::server
