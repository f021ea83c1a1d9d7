#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "json/json.h"

namespace weir::tools {

/// The one of `names` that `name` means: itself, or else the only one that differs in letter case.
std::optional<std::size_t> find_name(std::span<const std::string> names, std::string_view name);

/// A prompt with blanks for a row's cells. Braces around anything but a name, as in JSON, are text.
class RowTemplate {
 public:
  explicit RowTemplate(std::string_view prompt);

  const std::vector<std::string>& names() const { return names_; }

  /// Throws if the row lacks a cell. What it has is never filled in again.
  std::string fill(const Json& row) const;

  /// With the same text in every blank.
  std::string fill_all(std::string_view text) const;

 private:
  std::vector<std::string> texts_{1};  ///< Before each name, and after the last.
  std::vector<std::string> names_;
};

}  // namespace weir::tools
