#include "hub/id.h"

#include <algorithm>

namespace weir::hub {
namespace {

bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// "--" stands for the slash in the cache's folder names.
bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= 96 && is_word(name.front()) && is_word(name.back()) &&
         std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
         name.find("--") == name.npos && name.find("..") == name.npos;
}

}  // namespace

std::optional<Id> parse_id(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view repo = text.substr(0, colon);
  const std::size_t slash = repo.find('/');
  if (slash == repo.npos || !is_name(repo.substr(0, slash)) || !is_name(repo.substr(slash + 1)) ||
      colon == text.size() - 1) {
    return std::nullopt;
  }
  return Id{std::string(repo), std::string(colon == text.npos ? "" : text.substr(colon + 1))};
}

}  // namespace weir::hub
