#include "chat/json_mender.h"

#include <utility>

#include "base/ascii.h"
#include "json/json.h"

namespace weir::chat {

void JsonMender::feed(char byte, std::string& out) {
  if (in_string()) return feed_string(byte, out);
  const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
  const bool goes_on = held_.starts_with(',') ? blanks.find(byte) != blanks.npos : is_letter;
  if (!goes_on) release(byte, out);
  if (goes_on || is_letter || byte == ',') {
    held_ += byte;
    return;
  }
  if (byte == '"' || byte == '\'') quote_ = byte;
  braces_ += (byte == '{') - (byte == '}');
  out += in_string() ? '"' : byte;
}

void JsonMender::release(char next, std::string& out) {
  if (held_.starts_with(',') && (next == ']' || next == '}')) held_.erase(0, 1);
  out += held_ == "True"    ? "true"
         : held_ == "False" ? "false"
         : held_ == "None"  ? "null"
                            : held_.c_str();
  held_.clear();
}

void JsonMender::feed_string(char byte, std::string& out) {
  if (std::exchange(after_backslash_, false)) {
    if (std::string_view(R"("\/bfnrtu)").find(byte) != std::string_view::npos) {
      out += {'\\', byte};
      return;
    }
    if (byte != '\'') out += R"(\\)";
  } else if (byte == '\\') {
    after_backslash_ = true;
    return;
  } else if (byte == quote_) {
    quote_ = 0;
    out += '"';
    return;
  }
  if (byte == '"' || static_cast<unsigned char>(byte) < ' ') {
    json::escape(out, {&byte, 1});
  } else {
    out += byte;
  }
}

std::string mend_json(std::string_view text) {
  JsonMender mender;
  std::string out;
  for (const char byte : text) mender.feed(byte, out);
  return out;
}

}  // namespace weir::chat
