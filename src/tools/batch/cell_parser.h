// Cuts a table's text into cells, through libcsv.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::tools {

using Cells = std::vector<std::string>;

struct Dialect {
  enum class Quotes {
    strict,
    loose,  ///< A quote may stand inside a cell, as in 5" disk. No cell may then span lines.
    none,
  };

  char delimiter = ',';
  Quotes quotes = Quotes::strict;
};

/// Takes the next piece of the text. False where its quotes stop making sense.
using CellParser = std::function<bool(std::string_view text, bool is_last)>;

/// It adds cells to the last of `records`, and an empty record at the end of each.
CellParser make_cell_parser(Dialect dialect, std::deque<Cells>& records);

}  // namespace weir::tools
