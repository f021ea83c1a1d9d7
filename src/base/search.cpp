#include "base/search.h"

#include <vector>

namespace weir {

// Knuth, Morris and Pratt's search. Only some C libraries have memmem, and not every one is linear.
std::size_t find_linearly(std::string_view text, std::string_view wanted, std::size_t from) {
  if (wanted.size() <= 32) return text.find(wanted, from);
  std::vector<std::size_t> border(wanted.size() + 1);
  const auto extend = [&](std::size_t matched, char letter) {
    while (matched > 0 && wanted[matched] != letter) matched = border[matched];
    return matched + (wanted[matched] == letter);
  };
  for (std::size_t i = 1; i < wanted.size(); ++i) border[i + 1] = extend(border[i], wanted[i]);
  for (std::size_t matched = 0; from < text.size();) {
    matched = extend(matched, text[from++]);
    if (matched == wanted.size()) return from - matched;
  }
  return text.npos;
}

}  // namespace weir
