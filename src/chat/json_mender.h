#pragma once

#include <string>
#include <string_view>

namespace weir::chat {

/// Mends a stream of what models write for JSON: Python's quotes and literals, line breaks and
/// stray backslashes in strings, and a comma before a closing bracket. Sound JSON passes unchanged.
class JsonMender {
 public:
  /// Appends to `out` what is settled. All is, once the outermost bracket has closed.
  void feed(char byte, std::string& out);

  bool in_string() const { return quote_ != 0; }
  int open_braces() const { return braces_; }

 private:
  void feed_string(char byte, std::string& out);
  void release(char next, std::string& out);

  char quote_ = 0;
  bool after_backslash_ = false;
  int braces_ = 0;
  std::string held_;  ///< A word, or a comma and the blanks after it.
};

/// Of a whole array or object.
std::string mend_json(std::string_view text);

}  // namespace weir::chat
