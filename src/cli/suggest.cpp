#include "cli/suggest.h"

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/format.h"

namespace weir::cli {
namespace {

/// The letters that must be added, dropped, changed or swapped with a neighbour.
std::size_t slips(std::string_view one, std::string_view other) {
  std::vector cost(one.size() + 1, std::vector<std::size_t>(other.size() + 1));
  for (std::size_t i = 0; i <= one.size(); ++i) {
    for (std::size_t j = 0; j <= other.size(); ++j) {
      std::size_t& least = cost[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      least = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                        cost[i - 1][j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
        least = std::min(least, cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string suggest(std::string_view typed, std::span<const std::string_view> names,
                    std::string_view otherwise) {
  const std::string word = lower_case(typed.substr(0, 64));
  const auto distance = [&](std::string_view name) {
    return word.size() > 4 && name.starts_with(word) ? 1 : slips(word, name);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  const bool is_near = nearest != names.end() && distance(*nearest) <= (word.size() > 6 ? 2 : 1);
  return is_near ? concat("did you mean ", *nearest, '?') : std::string(otherwise);
}

}  // namespace weir::cli
