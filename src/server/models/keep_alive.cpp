#include "server/models/keep_alive.h"

#include <algorithm>
#include <charconv>

namespace weir::server {

std::optional<KeepAlive> parse_keep_alive(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3},
                            {"s", 1},     {"m", 60},    {"h", 3600}};
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative || text.starts_with('+'));
  double seconds = 0;
  for (bool is_first = true; is_first || !text.empty(); is_first = false) {
    double number = -1;
    text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
    const auto* unit =
        std::ranges::find_if(units, [&](const Unit& each) { return text.starts_with(each.first); });
    const bool has_unit = unit != std::end(units);
    if (!(number >= 0) || (!has_unit && !(is_first && text.empty()))) return std::nullopt;
    seconds += has_unit ? number * unit->second : number;
    if (has_unit) text.remove_prefix(unit->first.size());
  }
  const bool never_ends = KeepAlive(seconds) > std::chrono::years(100);
  return (is_negative && seconds > 0) || never_ends ? for_ever : KeepAlive(seconds);
}

}  // namespace weir::server
