// The ways in which a matrix can be packed. kernels/layouts.h has the bytes.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "cpu/kernels/braid.h"
#include "cpu/kernels/kernels.h"
#include "cpu/scratch.h"
#include "ops/linear.h"
#include "weights/matrix_source.h"

namespace weir::cpu {

/// How activations are prepared for a product. Layouts with one coding share its result.
struct InputCoding {
  std::size_t block_bytes;
  /// Encodes one token's block, which it may overwrite. Past `columns`, the block holds zeros.
  void (*encode)(const Kernels& kernels, float* block, int columns, std::byte* out);
};

extern const InputCoding float_inputs;

/// One kind of panel, for a matrix of a given width.
class Layout {
 public:
  struct Description {
    std::string_view type;
    bool integer_product;  ///< Otherwise the product is in f32.
    const InputCoding* coding;
    std::size_t panel_bytes;
    bool braided = false;  ///< `pack` fills a plain panel, and `multiply` reads it as a Braid.
    /// The input column that each of the panel's columns meets; empty if they are in order.
    std::vector<int> column_order;
  };

  explicit Layout(Description about) : description(std::move(about)) {}
  virtual ~Layout() = default;

  /// Packs the source's rows from `first_row` on, as far as they go, into one panel.
  virtual void pack(const Kernels& kernels, const MatrixSource& source, int first_row,
                    std::byte* panel, Scratch& scratch) const = 0;

  /// `product.columns` is the matrix's own width.
  virtual void multiply(const Kernels& kernels, PanelProduct product) const = 0;

  const Description description;
};

std::unique_ptr<const Layout> choose_layout(const MatrixSource& source, ops::WeightFormat format);

struct PackedMatrix final : ops::Matrix {
  PackedMatrix(const MatrixSource& source, std::unique_ptr<const Layout> chosen)
      : Matrix(source.rows(), source.columns()), layout(std::move(chosen)) {}

  int panels() const { return divide_up(rows, panel_rows); }
  std::size_t bytes() const { return strands() * strand_bytes(); }

  /// Packs the source's rows from `first_row` on into the panel with that index.
  void pack_panel(const Kernels& kernels, const MatrixSource& source, int first_row, int index,
                  Scratch& scratch) const;

  /// Fills in the product's weights with this panel, and runs it.
  void multiply_panel(const Kernels& kernels, int index, PanelProduct product) const;

  std::unique_ptr<const Layout> layout;
  std::shared_ptr<std::byte> memory;

 private:
  int strands() const { return layout->description.braided ? Braid::strands : 1; }
  std::size_t panel_stride() const {
    return round_up(divide_up(layout->description.panel_bytes, strands()), line_bytes);
  }
  std::size_t strand_bytes() const { return panels() * panel_stride(); }
};

}  // namespace weir::cpu
