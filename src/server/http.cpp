#include "server/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <new>
#include <sstream>

namespace weir::server {

std::string percent_decoded(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> bytes(
      curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size), curl_free);
  if (!bytes) throw std::bad_alloc();
  return {bytes.get(), static_cast<std::size_t>(size)};
}

std::string HttpHead::parameter(std::string_view name) const {
  std::istringstream pairs(query);
  for (std::string pair; std::getline(pairs, pair, '&');) {
    if (!pair.starts_with(std::string(name) + '=')) continue;
    std::ranges::replace(pair, '+', ' ');
    return percent_decoded(pair.substr(name.size() + 1));
  }
  return {};
}

}  // namespace weir::server
