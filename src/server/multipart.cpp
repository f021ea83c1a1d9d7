#include "server/multipart.h"

#include <algorithm>
#include <optional>

#include "base/ascii.h"
#include "base/format.h"
#include "server/api_error.h"
#include "server/http.h"

namespace weir::server {
namespace {

constexpr std::size_t max_parts = 64;
constexpr std::size_t longest_boundary = 70;
constexpr std::size_t longest_head = 8192;

template <class... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  throw ApiError(400, "invalid_multipart", concat("the multipart body ", parts...));
}

/// Removes and returns what comes before the first `separator`, or all of the text.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::size_t end = std::min(text.find(separator), text.size());
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + separator.size(), text.size()));
  return taken;
}

/// From a header's value, such as `form-data; name="a;b"; filename=c`.
std::optional<std::string> parameter(std::string_view header, std::string_view wanted) {
  take_until(header, ";");
  while (!header.empty()) {
    const std::string name = lower_case(trim(take_until(header, "=")));
    header = trim(header);
    std::string value;
    if (header.starts_with('"')) {
      std::size_t at = 1;
      for (; at < header.size() && header[at] != '"'; ++at) {
        if (header[at] == '\\' && at + 1 < header.size()) ++at;
        value += header[at];
      }
      header.remove_prefix(at);
      take_until(header, ";");
    } else {
      value = trim(take_until(header, ";"));
    }
    if (name == wanted) return value;
  }
  return std::nullopt;
}

std::string name_in(std::string_view head) {
  while (!head.empty()) {
    std::string_view line = take_until(head, "\r\n");
    if (lower_case(take_until(line, ":")) != "content-disposition") continue;
    if (const auto name = parameter(line, "name")) return *name;
  }
  malformed("has a part with no name in its Content-Disposition");
}

/// Where a delimiter begins that ends its line or the body. Other text may merely start like one.
std::size_t find_delimiter(std::string_view text, std::string_view delimiter) {
  for (std::size_t at = 0; (at = text.find(delimiter, at)) != text.npos; at += delimiter.size()) {
    const std::string_view rest = text.substr(at + delimiter.size());
    const std::size_t padding = std::min(rest.find_first_not_of(" \t"), rest.size());
    if (rest.starts_with("--") || rest.substr(padding).starts_with("\r\n")) return at;
  }
  malformed("ends before its closing boundary");
}

}  // namespace

bool is_multipart(std::string_view content_type) {
  return lower_case(trim(take_until(content_type, ";"))) == "multipart/form-data";
}

std::map<std::string, std::string_view> split_multipart(std::string_view content_type,
                                                        std::string_view body) {
  const std::string boundary = parameter(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > longest_boundary) {
    malformed("needs a boundary of 1 to ", longest_boundary, " characters in its Content-Type");
  }
  const std::string delimiter = "\r\n--" + boundary;
  const std::string_view opening = std::string_view(delimiter).substr(2);
  body.remove_prefix(body.starts_with(opening)
                         ? opening.size()
                         : find_delimiter(body, delimiter) + delimiter.size());

  std::map<std::string, std::string_view> parts;
  while (!body.starts_with("--")) {
    if (parts.size() == max_parts) malformed("has over ", max_parts, " parts");
    const std::string_view part = body.substr(0, find_delimiter(body, delimiter));
    const std::size_t head = part.substr(0, longest_head).find("\r\n\r\n");
    if (head == part.npos) malformed("has a part whose headers do not end");
    const std::string name = name_in(part.substr(0, head));
    if (!parts.emplace(name, part.substr(head + 4)).second) {
      malformed("has two parts named ", quote(name));
    }
    body.remove_prefix(part.size() + delimiter.size());
  }
  return parts;
}

}  // namespace weir::server
