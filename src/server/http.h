#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpHead {
  std::string method;
  std::string path;  ///< Without the query, or a slash that is doubled or ends it.
  Headers headers;   ///< Names are in lower case.
  std::string query;

  /// The first of the query's parameters that has that name, decoded, or nothing.
  std::string parameter(std::string_view name) const;

  /// The first header of that name, or nothing.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

std::string percent_decoded(std::string_view text);

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  Headers headers;
};

}  // namespace weir::server
