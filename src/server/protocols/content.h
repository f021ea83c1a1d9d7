#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "server/protocols/protocol.h"

namespace weir::server {

/// Reads the content of one request's messages, in any protocol's spelling. Each image is scaled as
/// soon as it is decoded, so only one is ever held at its full size.
///
/// An agent resends its history for ever, so what cannot be read there gives way to a placeholder,
/// and is reported. Only in what the user has just said is it refused.
class ContentReader {
 public:
  /// `separator` goes between texts, and not beside an image. `items` are the messages, as sent.
  ContentReader(const Context& context, std::string_view separator, std::span<const Cursor> items);

  /// Call it before reading each of those.
  void begin(const Cursor& item) { is_newest_ = &item.value() == newest_; }

  /// In place of that, for a request that is one message.
  void begin_only_message() { is_newest_ = true; }

  /// Adds a string, nothing, or parts to a message that has its role.
  void add(const Cursor& content, Message& message);
  void add_part(const Cursor& part, Message& message);

  /// From a part, or from a string of base64.
  void add_image(const Cursor& part, Message& message);

  /// Adds a record that has no form of its own in a prompt, as JSON, unless it is long or opaque.
  void add_record(const Cursor& record, Message& message);

  void add_text(std::string_view text, Message& message) const;

  /// `what` is a few words for the model, such as "an image". `reason` is for a refusal.
  void leave_out(const Cursor& part, std::string_view what, std::string_view reason,
                 Message& message) const;

 private:
  bool refuses(const Message& message) const { return is_newest_ && message.role == "user"; }
  void add_document(const Cursor& part, Message& message);
  void add_file(const Cursor& part, const Cursor& file, Message& message) const;
  Image keep(Image scaled);
  Image read_image(const Cursor& part);

  const Context& context_;
  std::string_view separator_;
  const Json* newest_ =
      nullptr;  ///< The user's last message, unless the assistant has answered it.
  bool is_newest_ = false;

  // Of all the images so far: a small file can hold very many pixels.
  std::uint64_t decoded_pixels_ = 0;
  std::uint64_t scaled_pixels_ = 0;
  int undecodable_ = 0;
  std::map<std::pair<int, int>, Image> by_size_;
};

/// The first line of a result whose tool failed or was cut short, by its `is_error` or its
/// `status`.
std::string_view read_outcome(const Cursor& result);

}  // namespace weir::server
