#include "server/protocols/text_offsets.h"

#include <utf8proc.h>

#include <array>

namespace weir::server {
namespace {

/// Texts that differ only in their normal form have the same sum of these.
int decomposed_length(char32_t code) {
  std::array<utf8proc_int32_t, 8> parts;
  return static_cast<int>(utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                                  parts.size(), UTF8PROC_DECOMPOSE, nullptr));
}

}  // namespace

int TextOffsets::next(std::string_view bytes) {
  if (!bytes.empty() && (bytes.front() & 0xC0) != 0x80) {
    take(decoder_.flush());
    skip_lost(bytes.front());
  }
  const int offset = offset_;
  take(decoder_.feed(bytes));
  return offset;
}

void TextOffsets::end_echo() {
  take(decoder_.flush());
  for (; !echo_.empty(); ++offset_) echo_.remove_prefix(first_character(echo_).size);
}

void TextOffsets::take(std::string_view characters) {
  while (!characters.empty()) {
    const Character spelt = first_character(characters);
    skip_lost(characters.front());
    characters.remove_prefix(spelt.size);
    if (echo_.empty()) ++offset_;
    for (ahead_ += decomposed_length(spelt.code); !echo_.empty(); ++offset_) {
      const Character sent = first_character(echo_);
      if (ahead_ < decomposed_length(sent.code)) break;
      ahead_ -= decomposed_length(sent.code);
      echo_.remove_prefix(sent.size);
    }
  }
}

/// A tokenizer may leave out control codes, and the blanks beside an added token.
void TextOffsets::skip_lost(char next) {
  const auto may_be_lost = [](unsigned char byte) { return byte <= ' ' || byte == 0x7F; };
  for (; ahead_ == 0 && !echo_.empty() && echo_.front() != next && may_be_lost(echo_.front());
       ++offset_)
    echo_.remove_prefix(1);
}

}  // namespace weir::server
