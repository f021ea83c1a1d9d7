// The one place where what users type and send becomes text. Model files are UTF-8 only.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace weir::charset {

struct Decoded {
  std::string text;           ///< Valid UTF-8, without the byte-order mark.
  std::string_view encoding;  ///< Such as "UTF-16LE".
  bool is_exact = true;       ///< False if invalid bytes became U+FFFD.
};

/// Decodes in the encoding that its byte-order mark names. With no mark, it is UTF-8.
Decoded decode(std::string_view bytes);

/// The same, piece by piece. The first piece must hold any mark whole.
class Decoder {
 public:
  Decoder();
  ~Decoder();

  Decoded decode(std::string_view bytes, bool is_last);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

/// What texts that differ only in their letters' case have in common.
std::string fold_case(std::string_view text);

}  // namespace weir::charset
