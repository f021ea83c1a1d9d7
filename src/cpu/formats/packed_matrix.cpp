#include "cpu/formats/packed_matrix.h"

#include "cpu/formats/floats.h"
#include "cpu/formats/imported.h"
#include "cpu/formats/rotated.h"

namespace weir::cpu {

std::unique_ptr<const Layout> choose_layout(const MatrixSource& source, ops::WeightFormat format) {
  using enum ops::WeightFormat;
  if (format == exact) return float_layout(source.exact_type(), source.columns());
  if (format == q4 || format == q8) return rotated_layout(format == q4 ? 4 : 8, source.columns());
  if (format == compact && source.rows() % panel_rows == 0) return compact_layout(*source.coded());
  const Coding& coding = source.coded()->coding();
  return coding.levels == Coding::Levels::e4m3 ? fp8_layout(coding, source.columns())
                                               : imported_layout(*source.coded());
}

}  // namespace weir::cpu
