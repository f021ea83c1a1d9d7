// Matrices that are other matrices, rearranged. None copies a weight until it is read.
#pragma once

#include <functional>
#include <vector>

#include "weights/coded_source.h"

namespace weir {

/// From a row or a column of a view to that of its source.
using IndexMap = std::function<int(int)>;

/// Row i is the source's row_of(i). Codes stay codes.
Source picked_rows(Source source, int rows, IndexMap row_of);

/// Column j is the source's column_of(j).
Source picked_columns(const Source& source, int columns, IndexMap column_of);

/// Matrices of one width, each below the one before.
Source stacked(std::vector<Source> parts);

/// Matrices of one height, each to the right of the one before.
Source side_by_side(const Source& left, const Source& right);

/// Its rows are `count` of the source's columns. It holds the whole source from its first read
/// until that many rows have been read.
Source transposed(Source source, int first_column, int count);

/// The matrix that a source of this basis stands for. Integer codes stay codes.
Source in_basis(Source source, const ColumnBasis& basis);

}  // namespace weir
