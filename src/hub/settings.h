#pragma once

#include <filesystem>
#include <string>

namespace weir::hub {

/// What the environment says, read as `huggingface_hub` reads it. An empty variable is unset.
struct Settings {
  std::filesystem::path cache;    ///< Absolute.
  std::filesystem::path records;  ///< Where Weir notes which files it has checked.
  std::string endpoint;           ///< With no slash at its end.
  std::string token;              ///< May be empty, as may the next two.
  std::string ca_file;
  std::string ca_folder;
  long stall_seconds = 30;  ///< A transfer that is silent for this long has failed.
  bool offline = false;

  static Settings from_environment();
};

}  // namespace weir::hub
