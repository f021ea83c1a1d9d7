#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir::chat {

/// Passes a stream of UTF-8 on as far as the first stop string to be completed, holding back what
/// could be the start of one. Its time is linear in the stream, however long the strings are.
class StopStrings {
 public:
  /// An empty string is ignored.
  explicit StopStrings(std::span<const std::string> strings);

  /// Appends to `out` what is safe. Unless `armed`, a string that is completed passes as text.
  void feed(std::string_view text, bool armed, std::string& out);

  /// Appends what is held. No string is then matched across this point.
  void flush(std::string& out);

  bool empty() const { return patterns_.empty(); }
  bool holds_back() const { return !held_.empty(); }
  bool has(std::string_view string) const;
  const std::optional<std::string>& matched() const { return matched_; }

 private:
  /// Knuth, Morris and Pratt's automaton.
  struct Pattern {
    explicit Pattern(std::string string);
    std::size_t after(std::size_t matched, char byte) const;

    std::string text;
    std::vector<std::size_t> fallback;  ///< For each prefix's size, that of its longest border.
    std::size_t state = 0;              ///< The size of the prefix that the stream ends with.
  };

  std::vector<Pattern> patterns_;
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace weir::chat
