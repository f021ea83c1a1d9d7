// Shell completion. The scripts in packaging/completions/ run `weir __complete WORD...`, whose last
// word is the one being typed. The answer's first line is "files" if a path would do there too, or
// else "words". Each later line is a candidate, with any description after a tab.
#pragma once

#include <span>
#include <string>

#include "cli/option.h"

namespace weir::cli {

struct Completions {
  std::string_view typed;
  bool files = false;
  std::string lines;

  /// Keeps the word if it begins with what was typed.
  void offer(std::string_view word, std::string_view description = {});
  std::string text() const { return (files ? "files\n" : "words\n") + lines; }
};

/// Offers what a command with these options takes after the words `before`.
void complete(const Options& options, std::span<char*> before, Completions& completions);

}  // namespace weir::cli
