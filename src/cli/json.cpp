#include "cli/json.h"

#include <fmt/core.h>

#include <cmath>

#include "base/format.h"
#include "cli/encoding.h"

namespace weir::cli {

Json::Json(std::string_view text) : text_("\"") {
  for (const char letter : valid_utf8(text)) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool ends_c1_control = text_.back() == '\xC2' && byte < 0xA0;
    if (ends_c1_control) text_.pop_back();
    if (letter == '\n') {
      text_ += "\\n";
    } else if (letter == '"' || letter == '\\') {
      text_ += {'\\', letter};
    } else if (byte < 0x20 || byte == 0x7F || ends_c1_control) {
      text_ += fmt::format("\\u{:04x}", byte);
    } else {
      text_ += letter;
    }
  }
  text_ += '"';
}

Json::Json(float number) : text_(std::isfinite(number) ? concat(number) : "null") {}

Json::Json(double number) : text_(std::isfinite(number) ? concat(number) : "null") {}

Json Json::object(const std::vector<Member>& members) {
  Json json;
  json.text_ = "{";
  for (const auto& [name, value] : members) json.add(concat(Json(name).text_, ": ", value.text_));
  json.text_ += '}';
  return json;
}

}  // namespace weir::cli
