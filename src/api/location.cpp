#include "api/location.h"

#include "base/error.h"
#include "os/paths.h"

namespace weir::api {

hub::Location locate(std::string_view name, const Observer& observer, bool offline) {
  if (name.starts_with(random_prefix) || name.starts_with(ollama_prefix)) return {name};
  if (const auto id = hub::find_id(name)) return hub::locate(*id, observer, offline);
  if (name.find(':') != name.npos && last_name(name) == name && !is_there(name)) {
    fail(ErrorKind::bad_model, "no downloaded model is called ", quote(name),
         "; write the hub's name, as OWNER/NAME:QUANT, or for one in Ollama's store, "
         "ollama:NAME:TAG");
  }
  return {name};
}

std::shared_ptr<ModelFiles> files_at(const hub::Location& location) {
  auto files = std::make_shared<ModelFiles>();
  for (const auto& file : location.remote) files->add_remote(file);
  return files;
}

}  // namespace weir::api
