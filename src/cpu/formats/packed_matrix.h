#pragma once

#include <memory>
#include <vector>

#include "cpu/formats/layout.h"
#include "ops/linear.h"

namespace weir::cpu {

std::unique_ptr<const Layout> choose_layout(const MatrixSource& source, ops::WeightFormat format);

struct PackedMatrix final : ops::Matrix {
  /// The panels that lie on one memory node, and that its threads multiply.
  struct Part {
    int first;
    int panels;
    std::shared_ptr<std::byte> memory;
  };

  PackedMatrix(const MatrixSource& source, ops::WeightFormat format)
      : Matrix(source.rows(), source.columns()), layout(choose_layout(source, format)) {}

  int panels() const { return divide_up(rows, panel_rows); }
  std::size_t bytes() const { return panels() * layout->description.size.total(); }

  Panel panel(int index) const {
    const Part* part = parts.data();
    while (index >= part->first + part->panels) ++part;
    return layout->description.size.locate(part->memory.get(), index - part->first, part->panels,
                                           braided);
  }

  const std::unique_ptr<const Layout> layout;
  bool braided = false;
  std::vector<Part> parts;  ///< One for each node.
};

}  // namespace weir::cpu
