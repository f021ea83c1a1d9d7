// For a build without libcsv.
#include "base/error.h"
#include "tools/batch/cell_parser.h"

namespace weir::tools {

CellParser make_cell_parser(Dialect /*dialect*/, std::deque<Cells>& /*records*/) {
  fail(
      ErrorKind::invalid_argument,
      "this Weir was built without libcsv, so it reads no CSV or TSV; save the rows as JSON Lines");
}

}  // namespace weir::tools
