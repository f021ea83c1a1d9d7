// The ways in which a matrix can be packed.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "cpu/formats/inputs.h"
#include "cpu/formats/panel.h"
#include "cpu/kernels/kernels.h"
#include "cpu/runtime/scratch.h"
#include "weights/coded_source.h"

namespace weir::cpu {

/// What one thread reuses from panel to panel.
struct PanelRoom {
  /// A panel's worth, as a source may fill them. They are kept while the shape stays.
  std::span<CodedRow> coded_rows(const Coding& coding, int columns);

  Scratch scratch;

 private:
  Coding coding_;
  int columns_ = 0;
  std::vector<CodedRow> rows_;
};

struct PanelSize {
  std::size_t plain = 0;  ///< Bytes.
  int bits = 0;           ///< Of its codes, if it has any,
  int groups = 0;         ///< and their runs of 32 columns.

  std::size_t codes() const { return std::size_t{1} * groups * bits * slice_bytes; }
  std::size_t total() const { return plain + codes(); }

  /// One of `count` panels that lie together from `memory` on.
  Panel locate(std::byte* memory, int index, int count, bool braided) const;
};

/// One kind of panel, for a matrix of a given width.
class Layout {
 public:
  struct Description {
    std::string_view type;
    InputCoding coding;
    PanelSize size;
    ColumnBasis basis;
  };

  explicit Layout(Description about) : description(std::move(about)) {}
  virtual ~Layout() = default;

  /// Packs the source's rows from `first_row` on, as far as they go, into one panel.
  virtual void pack(const Kernels& kernels, const MatrixSource& source, int first_row,
                    const Panel& panel, PanelRoom& room) const = 0;

  /// The layout that multiplies, and the panel in that layout. Only a compact one has work to do.
  virtual const Layout& working() const { return *this; }
  virtual Panel open(const Kernels&, const Panel& panel, PanelRoom&) const { return panel; }

  /// The product's panel is one that `open` gave, and its columns are the matrix's own width.
  virtual void multiply(const Kernels& kernels, PanelProduct product) const = 0;

  const Description description;
};

/// Reads a panel's rows, with zeros for those past the matrix's end.
void read_panel(const MatrixSource& source, int first_row, float* rows);
std::span<CodedRow> read_panel(const CodedSource& source, int first_row, PanelRoom& room);

}  // namespace weir::cpu
