#include "hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>

#include "base/ascii.h"
#include "os/paths.h"
#include "os/process.h"

namespace weir::hub {
namespace {

namespace fs = std::filesystem;

std::string first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(first_set(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path path_or(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string value = first_set(names);
  return value.empty() ? fallback : fs::absolute(expand_home(value));
}

std::string read_token(const fs::path& file) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) std::ifstream(file) >> token;
  // Spaces, line ends and byte-order marks are no part of a token, and would break its header.
  std::erase_if(token, [](unsigned char byte) { return byte <= ' ' || byte >= 0x7F; });
  return token;
}

}  // namespace

Settings Settings::from_environment() {
  const fs::path hf_home = path_or({"HF_HOME"}, cache_folder() / "huggingface");
  Settings settings{
      .cache = path_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub"),
      .records = path_or({"HF_ASSETS_CACHE"}, hf_home / "assets") / "weir/checked",
      .endpoint = first_set({"HF_ENDPOINT"}),
      .token = read_token(path_or({"HF_TOKEN_PATH"}, hf_home / "token")),
      .ca_file = first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
      .ca_folder = first_set({"SSL_CERT_DIR"}),
      .offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
  };
  if (settings.ca_file.empty()) settings.ca_file = system::certificate_file();
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  const long seconds = std::strtol(first_set({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  if (seconds > 0) settings.stall_seconds = std::min(seconds, 86'400L);
  return settings;
}

}  // namespace weir::hub
