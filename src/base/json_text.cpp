#include "base/json_text.h"

#include <charconv>

#include "base/format.h"

namespace weir {
namespace {

/// The code unit of a \uXXXX escape at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return 0;
  unsigned unit = 0;
  const char* end = text.data() + at + 6;
  return std::from_chars(end - 4, end, unit, 16).ptr == end ? unit : 0;
}

}  // namespace

void replace_lone_surrogates(std::string& json) {
  for (std::size_t at = 0; (at = json.find('\\', at)) != json.npos; at += 2) {
    const unsigned unit = escaped_unit(json, at);
    if ((unit & 0xFC00) == 0xD800 && (escaped_unit(json, at + 6) & 0xFC00) == 0xDC00) {
      at += 6;
    } else if ((unit & 0xF800) == 0xD800) {
      json.replace(at + 2, 4, "fffd");
    }
  }
}

std::string describe_json_fault(std::size_t position, std::string_view message) {
  message = message.substr(0, message.find("; last read"));
  const std::size_t dash = message.find(" - ");
  return concat("not valid JSON at byte ", position, ": ",
                dash == message.npos ? "a number is out of range" : message.substr(dash + 3));
}

}  // namespace weir
