#include "cpu/formats/layout.h"

#include <algorithm>

namespace weir::cpu {

Panel PanelSize::locate(std::byte* memory, int index, int count, bool braided) const {
  Panel panel{memory + index * plain, memory + count * plain};
  if (bits == 0) return panel;
  const std::size_t share = Strands(bits).slices * slice_bytes;
  panel.step = braided ? share : bits * slice_bytes;
  panel.distance = braided ? share * groups * count : share;
  panel.codes += panel.step * groups * index;
  return panel;
}

std::span<CodedRow> PanelRoom::coded_rows(const Coding& coding, int columns) {
  if (coding != coding_ || columns != columns_) {
    rows_.assign(panel_rows, CodedRow(coding, columns));
    coding_ = coding;
    columns_ = columns;
  }
  return rows_;
}

void read_panel(const MatrixSource& source, int first_row, float* rows) {
  const std::size_t width = source.columns();
  const std::size_t size = std::min(panel_rows, source.rows() - first_row) * width;
  source.read(first_row, {rows, size});
  std::fill(rows + size, rows + panel_rows * width, 0.F);
}

std::span<CodedRow> read_panel(const CodedSource& source, int first_row, PanelRoom& room) {
  const std::span rows = room.coded_rows(source.coding(), source.columns());
  const int count = std::min(panel_rows, source.rows() - first_row);
  source.read_codes(first_row, rows.first(count));
  for (CodedRow& row : rows.subspan(count)) row = CodedRow(source.coding(), source.columns());
  return rows;
}

}  // namespace weir::cpu
