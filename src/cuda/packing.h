// Matrices, from their sources to the layouts of kernels/product_args.h.
#pragma once

#include <memory>
#include <vector>

#include "cpu/runtime/context.h"
#include "cuda/context.h"

namespace weir::cuda {

struct ExpertTable;

struct PackedMatrix final : ops::Matrix {
  /// Only describes it. Packer gives it memory.
  PackedMatrix(const MatrixSource& source, ops::WeightFormat chosen);

  std::size_t bytes() const;
  /// Whether the narrow and wide kernels read the same activations for both.
  bool shares_input(const PackedMatrix& other) const;

  const ops::WeightFormat format;
  Weights weights{};
  std::vector<int> column_order;
  std::shared_ptr<std::byte> memory;  ///< The panels, and then the column order.
  /// A router keeps its experts' descriptions on the device, from its first use on.
  mutable std::shared_ptr<const ExpertTable> experts;
};

inline const PackedMatrix& packed(const ops::Matrix* matrix) {
  return *static_cast<const PackedMatrix*>(matrix);
}

ops::Placement place(const MatrixSource& source, ops::WeightFormat format);

/// The processor packs, with its own rounding, so q8 and q4 are the same weights on every device.
class Packer {
 public:
  Packer(Context& context, const cpu::Kernels& kernels, std::shared_ptr<cpu::ThreadPool> pool)
      : context_(context), host_(kernels, std::move(pool)) {}

  std::unique_ptr<PackedMatrix> pack(const MatrixSource& source, ops::WeightFormat format);

  /// Writes all of `source` over a matrix's panels, from one of them on.
  void write(const MatrixSource& source, PackedMatrix& matrix, int first_panel);

 private:
  Context& context_;
  cpu::Context host_;
  cpu::Scratch staging_;
};

}  // namespace weir::cuda
