#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir::text {

/// The bytes [begin, end) of a text.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const Span&) const = default;
};

/// Text that remembers which of its bytes came from a user.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string bytes, bool from_user = false);

  const std::string& bytes() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }

  /// In order, none empty, and no two touching.
  std::span<const Span> user_spans() const { return user_spans_; }

  void append(std::string_view bytes, bool from_user = false);
  void append(const MarkedText& other) { append(other, {0, other.size()}); }
  /// `other` must not be this text.
  void append(const MarkedText& other, Span part);

  MarkedText slice(Span part) const;

 private:
  void mark(Span span);

  std::string bytes_;
  std::vector<Span> user_spans_;
};

}  // namespace weir::text
