#pragma once

#include <cstdint>
#include <string_view>

#include "server/protocols/protocol.h"

namespace weir::server {

/// Reads the text and the images of one request's messages, in any protocol's spelling. Each image
/// is scaled as soon as it is decoded, so only one is ever held at its full size.
class ContentReader {
 public:
  explicit ContentReader(const Context& context) : context_(context) {}

  /// Adds a string, nothing, or parts to a message that has its role. `separator` goes between
  /// texts, and not beside an image.
  void add(const Cursor& content, std::string_view separator, Message& message);
  void add_part(const Cursor& part, std::string_view separator, Message& message);

 private:
  void require_room() const;
  Image read_image(const Cursor& part);

  const Context& context_;
  // Of all the images so far: a small file can hold very many pixels.
  std::uint64_t decoded_pixels_ = 0;
  std::uint64_t scaled_pixels_ = 0;
};

}  // namespace weir::server
