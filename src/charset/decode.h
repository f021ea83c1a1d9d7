// The one place where what users type and send becomes text. Model files are UTF-8 only.
#pragma once

#include <string>
#include <string_view>

namespace weir::charset {

struct Decoded {
  std::string text;           ///< Valid UTF-8, without the byte-order mark.
  std::string_view encoding;  ///< Such as "UTF-16LE".
  bool is_exact = true;       ///< False if invalid bytes became U+FFFD.
};

/// Decodes up to 1 GiB in the encoding that its byte-order mark names. With no mark, it is UTF-8.
Decoded decode(std::string_view bytes);

}  // namespace weir::charset
