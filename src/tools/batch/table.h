// CSV and TSV, as spreadsheets and people write them.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <vector>

#include "tools/batch/cell_parser.h"
#include "tools/batch/text_file.h"

namespace weir::tools {

/// For a table of one column, where nothing needed quotes. No text holds it.
inline constexpr char no_delimiter = '\0';

/// In the order to try them. Programs that write tabs often quote nothing.
inline std::array<Dialect, 2> dialects_for(char delimiter) {
  using enum Dialect::Quotes;
  return {Dialect{delimiter, strict}, {delimiter, delimiter == '\t' ? none : loose}};
}

/// The records that are not empty.
class Records {
 public:
  /// Its `record` is where the quotes stop making sense.
  struct BadQuotes {
    std::uint64_t record = 0;
  };

  Records(const std::filesystem::path& path, Dialect dialect);
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;

  std::optional<Cells> next();

 private:
  void parse_more();

  TextFile file_;
  const Dialect dialect_;
  std::deque<Cells> records_{1};  ///< The last is not whole yet.
  const CellParser parse_ = make_cell_parser(dialect_, records_);
  std::uint64_t given_ = 0;
  std::size_t unended_bytes_ = 0;
  bool has_ended_ = false;
  bool has_failed_ = false;
};

struct TableLayout {
  char delimiter = ',';
  std::size_t titles = 0;  ///< The records above the header.
  Cells columns;           ///< Each name is there once.
};

/// From the file's first records. The header is one that has all the `wanted` columns. Throws if
/// there is none, or if the file can be read in two ways.
TableLayout find_layout(const std::filesystem::path& path, std::span<const std::string> wanted);

}  // namespace weir::tools
