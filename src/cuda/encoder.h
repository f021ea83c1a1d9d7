#pragma once

#include <span>
#include <vector>

#include "cuda/context.h"
#include "cuda/product.h"

namespace weir::cuda {

/// Makes the inputs of products, in the form that each one's route reads.
class Encoder {
 public:
  explicit Encoder(Context& context) : context_(context) {}

  /// Gives each product its inputs, which last until the next call. Products that read the same
  /// form share it.
  void encode(const Activations& from, std::span<Product> products);

 private:
  void launch(const Activations& from, std::span<const Product* const> owners, bool lines);

  Context& context_;
  Scratch memory_{context_};
  std::vector<const Product*> owners_[2];  ///< The first with each form, of blocks and of lines.
  std::vector<std::size_t> offsets_;
};

Encoding encoding_of(const Product& product);

constexpr int encode_shared_bytes(bool turns) {
  return turns ? sizeof(TurningShared) : sizeof(EncodeShared);
}

/// The shared memory that making lines of this many blocks takes.
constexpr int lines_shared_bytes(int blocks) {
  return sizeof(LinesShared) + product_warps / line_warps(blocks) * blocks * sizeof(WaitingBlock);
}

}  // namespace weir::cuda
