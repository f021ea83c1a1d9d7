#pragma once

#include <string>

namespace weir {

/// A text's bytes without their byte-order mark, converted to UTF-8 if that says UTF-16 or UTF-32.
/// Bytes that only seem to have a mark come back as they are.
std::string decode_marked(std::string bytes);

}  // namespace weir
