// Matrices, from their sources to the layouts of kernels/product_args.h.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "cpu/runtime/context.h"
#include "cuda/context.h"
#include "weights/coded_source.h"

namespace weir::cuda {

class ExpertTable;
class Offload;

struct PackedMatrix final : ops::Matrix {
  /// Only describes it. Packer gives it memory.
  PackedMatrix(const MatrixSource& source, ops::WeightFormat chosen);

  std::size_t panel_bytes() const;  ///< Of them all.
  std::size_t basis_bytes() const;
  std::size_t bytes() const { return panel_bytes() + basis_bytes(); }
  /// Whether the narrow and wide kernels read the same activations for both.
  bool shares_input(const PackedMatrix& other) const;

  const ops::WeightFormat format;
  mutable Weights weights{};  ///< An Offload moves its data.
  ColumnBasis basis;
  const Word* signs = nullptr;  ///< As in Encoding.
  /// The panels, unless it is deferred, and then the basis.
  std::shared_ptr<std::byte> memory;
  Source deferred;
  std::unique_ptr<ops::Matrix> twin;  ///< If it is deferred: the processor's.
  mutable Offload* offload = nullptr;
  /// A router keeps its experts' descriptions on the device, from its first use on.
  mutable std::shared_ptr<const ExpertTable> experts;
};

inline const PackedMatrix& packed(const ops::Matrix* matrix) {
  return *static_cast<const PackedMatrix*>(matrix);
}

inline std::array<const PackedMatrix*, 3> matrices_of(const ops::FeedForward& weights) {
  return {&packed(weights.gate), &packed(weights.up), &packed(weights.down)};
}

ops::Placement place(const MatrixSource& source, ops::WeightFormat format);

/// The processor packs, with its own rounding, so q8 and q4 are the same weights on every device.
class Packer {
 public:
  Packer(Context& context, const cpu::Kernels& kernels, std::shared_ptr<cpu::ThreadPool> pool)
      : context_(context), host_(kernels, std::move(pool)) {}

  std::unique_ptr<PackedMatrix> pack(const MatrixSource& source, ops::WeightFormat format);

  /// With no memory for its panels, and no twin yet.
  std::unique_ptr<PackedMatrix> defer(const Source& source, ops::WeightFormat format);

  /// Writes all of `source` over a matrix's panels, from one of them on.
  void write(const MatrixSource& source, const PackedMatrix& matrix, int first_panel);
  /// Writes a deferred matrix's panels to host memory.
  void write_to_host(const PackedMatrix& matrix, std::byte* to);

 private:
  /// Takes some panels, and where they begin among the source's.
  using Sink = std::function<void(std::span<const std::byte> panels, std::size_t offset)>;

  void make_panels(const MatrixSource& source, const PackedMatrix& matrix, const Sink& sink);
  void write_basis(PackedMatrix& matrix, std::byte* to);

  Context& context_;
  cpu::Context host_;
  cpu::Scratch staging_;
};

}  // namespace weir::cuda
