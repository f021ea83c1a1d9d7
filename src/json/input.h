#pragma once

#include <cstddef>
#include <iterator>
#include <string_view>

namespace weir::json {

/// Text as nlohmann's parser should be given it: the same JSON, with the same faults.
///
/// That parser's message for a fault spells out each line end and tab since the last string, at
/// eight bytes and a call of snprintf each, several times over. Millions of them, which compress to
/// nothing, would cost seconds and a gigabyte. So after each quotation mark only the first stays
/// itself, in case it is inside a string, and the others read as spaces.
class Input {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    explicit Iterator(std::string_view::iterator at) : at_(at) {}

    char operator*() const { return blanking_ && is_layout(*at_) ? ' ' : *at_; }
    bool operator==(const Iterator& other) const { return at_ == other.at_; }

    Iterator& operator++() {
      blanking_ = is_layout(*at_) || (blanking_ && *at_ != '"');
      ++at_;
      return *this;
    }

   private:
    static bool is_layout(char letter) {
      return letter == '\n' || letter == '\r' || letter == '\t';
    }

    std::string_view::iterator at_;
    bool blanking_ = false;
  };

  explicit Input(std::string_view text) : text_(text) {}

  Iterator begin() const { return Iterator(text_.begin()); }
  Iterator end() const { return Iterator(text_.end()); }

 private:
  std::string_view text_;
};

}  // namespace weir::json
