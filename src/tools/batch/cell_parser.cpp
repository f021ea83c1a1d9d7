#include "tools/batch/cell_parser.h"

#include <csv.h>

#include <memory>

namespace weir::tools {
namespace {

void add_cell(void* text, std::size_t size, void* records) {
  Cells& cells = static_cast<std::deque<Cells>*>(records)->back();
  cells.push_back(size > 0 ? std::string(static_cast<const char*>(text), size) : "");
}

void end_record(int /*letter*/, void* records) {
  static_cast<std::deque<Cells>*>(records)->emplace_back();
}

struct Csv : csv_parser {
  explicit Csv(Dialect dialect) : csv_parser{} {
    csv_init(this, dialect.quotes == Dialect::Quotes::strict ? CSV_STRICT | CSV_STRICT_FINI : 0);
    csv_set_delim(this, dialect.delimiter);
    if (dialect.quotes == Dialect::Quotes::none) csv_set_quote(this, 0);
    // Around a quoted cell there may be spaces, as in: a, "b, c". A tab may be the delimiter.
    csv_set_space_func(this, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
    csv_set_blk_size(this, 1 << 16);
  }
  Csv(const Csv&) = delete;
  ~Csv() { csv_free(this); }
};

}  // namespace

CellParser make_cell_parser(Dialect dialect, std::deque<Cells>& records) {
  return [csv = std::make_shared<Csv>(dialect), &records](std::string_view text, bool is_last) {
    return csv_parse(csv.get(), text.data(), text.size(), add_cell, end_record, &records) ==
               text.size() &&
           (!is_last || csv_fini(csv.get(), add_cell, end_record, &records) == 0);
  };
}

}  // namespace weir::tools
