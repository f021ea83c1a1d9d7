#pragma once

#include <string>
#include <string_view>

namespace weir::text {

/// Normalisation form C of valid UTF-8, as the `tokenizers` library has it: that of Unicode 9.
/// The result is `text` itself if that is ASCII, and otherwise lies in `storage`.
std::string_view to_nfc(std::string_view text, std::string& storage);

}  // namespace weir::text
