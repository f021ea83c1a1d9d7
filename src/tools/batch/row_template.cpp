#include "tools/batch/row_template.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "charset/decode.h"

namespace weir::tools {

std::optional<std::size_t> find_name(std::span<const std::string> names, std::string_view name) {
  if (const auto same = std::ranges::find(names, name); same != names.end())
    return same - names.begin();
  const auto is_alike = [folded = charset::fold_case(name)](const std::string& each) {
    return charset::fold_case(each) == folded;
  };
  if (std::ranges::count_if(names, is_alike) != 1) return std::nullopt;
  return std::ranges::find_if(names, is_alike) - names.begin();
}

RowTemplate::RowTemplate(std::string_view prompt) {
  const bool is_given = !prompt.empty();
  while (!prompt.empty()) {
    const std::size_t open = prompt.starts_with("{{") ? 2 : 1;
    const std::size_t close =
        prompt.starts_with('{') ? prompt.find_first_of("{}\":\n", open) : prompt.npos;
    const std::string_view name = close == prompt.npos ? "" : prompt.substr(open, close - open);
    if (name.empty() || trim(name) != name ||
        !prompt.substr(close).starts_with(std::string(open, '}'))) {
      texts_.back() += prompt.front();
      prompt.remove_prefix(1);
      continue;
    }
    if (open == 2) {
      texts_.back() += concat('{', name, '}');
    } else {
      names_.emplace_back(name);
      texts_.emplace_back();
    }
    prompt.remove_prefix(close + open);
  }
  if (is_given && names_.empty()) {
    fail(ErrorKind::invalid_argument,
         "the prompt would be the same for every row; name a column in ",
         "it, as in 'Capital of {country}?', or write {line} for a line of text");
  }
}

std::string RowTemplate::fill(const Json& row) const {
  if (names_.empty()) {
    if (!row.is_object()) return row.cell();
    if (row.items().size() == 1) return row.items().front().cell();
    fail(ErrorKind::invalid_argument, "the row has ", row.items().size(),
         " fields; give a prompt that names some");
  }
  std::string text = texts_.front();
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const std::optional<std::size_t> index = find_name(row.keys(), names_[i]);
    if (!index && lower_case(names_[i]) != "line")
      fail(ErrorKind::invalid_argument, "the row has no ", quote(names_[i]));
    text += (index ? row.items()[*index] : row).cell();
    text += texts_[i + 1];
  }
  return text;
}

std::string RowTemplate::fill_all(std::string_view text) const {
  std::string filled = texts_.front();
  for (std::size_t i = 1; i < texts_.size(); ++i) (filled += text) += texts_[i];
  return names_.empty() ? std::string(text) : filled;
}

}  // namespace weir::tools
