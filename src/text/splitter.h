#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace weir::text {

/// The pre-tokenizer: cuts text into the pieces within which tokens may merge.
class Splitter {
 public:
  /// The pattern of the ByteLevel pre-tokenizer.
  static constexpr std::string_view gpt2_pattern =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

  /// Adds a stage, which cuts each piece of the stage before at both ends of every match.
  void add_pattern(std::string_view regex);
  void add_literal(std::string_view text);

  /// Visits the pieces of valid UTF-8 text in order. Joined, they are the text.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  void add(std::string_view pattern, unsigned options);

  std::vector<std::shared_ptr<const pcre2_real_code_8>> stages_;
};

}  // namespace weir::text
