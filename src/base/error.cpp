#include "base/error.h"

#include <algorithm>

namespace weir {

std::string format_field(const FieldPath& field) {
  constexpr std::size_t longest_word = 64;
  const auto is_plain = [](unsigned char letter) { return letter > '.' && letter <= '~'; };
  std::string path;
  for (const auto& step : field) {
    if (const auto* key = std::get_if<std::string>(&step)) {
      const bool bare =
          !key->empty() && key->size() <= longest_word && std::ranges::all_of(*key, is_plain);
      path += concat(path.empty() ? "" : ".", bare ? *key : quote(*key));
    } else {
      path += concat('[', std::get<int>(step), ']');
    }
  }
  return path;
}

}  // namespace weir
