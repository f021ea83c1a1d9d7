#pragma once

#include <memory>
#include <vector>

#include "cpu/formats/layout.h"
#include "cpu/runtime/topology.h"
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

  /// Deals the panels out to the nodes. `memory_for(node, bytes)` gives each part its own.
  void lay_out(const Topology& topology, const auto& memory_for) const {
    parts.clear();
    for (const Topology::Node& node : topology.nodes) {
      const int first = topology.first_of(panels(), node.first_thread);
      const int count = topology.first_of(panels(), node.first_thread + node.threads) - first;
      parts.push_back(
          {first, count, memory_for(parts.size(), count * layout->description.size.total())});
    }
  }

  const std::unique_ptr<const Layout> layout;
  bool braided = false;
  Source deferred;  ///< If an ExpertCache packs it, and later gives its parts to another.
  mutable std::vector<Part> parts;  ///< One for each node.
};

inline const PackedMatrix& packed(const ops::Matrix& matrix) {
  return static_cast<const PackedMatrix&>(matrix);
}

}  // namespace weir::cpu
