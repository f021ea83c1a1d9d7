#pragma once

#include <span>
#include <vector>

#include "cpu/context.h"
#include "cpu/layout.h"
#include "ops/linear.h"

namespace weir::cpu {

/// Token rows to be multiplied.
struct Operand {
  ops::Input input;
  const int* picks = nullptr;  ///< The rows of the input to take, in order. Null takes them all.
};

/// out (+)= weights · operand, times silu(gate · operand) if there is a gate.
struct Product {
  const Operand* operand = nullptr;
  const ops::Matrix* weights = nullptr;
  const ops::Matrix* gate = nullptr;
  ops::Rows out;
  bool add = false;
};

/// Runs any number of products in two parallel jobs: one encodes every operand, and one multiplies
/// every panel. No task splits a row's columns, so the threads do not change the bits.
class Products {
 public:
  explicit Products(Context& context) : context_(context) {}

  /// Products of one operand should be neighbours, so that it is encoded once.
  void run(std::span<const Product> products);

 private:
  /// An operand in one coding, as [block][token].
  struct Encoding {
    const Operand* operand;
    const InputCoding* coding;
    int tokens;
    std::size_t offset;  ///< In the shared scratch.
    int first_task;
    std::span<const int> column_order;

    std::size_t block_stride() const { return tokens * coding->block_bytes; }
  };

  /// A product's tasks: each panel with each slab of tokens.
  struct Plan {
    const Product* product;
    int weights_encoding;
    int gate_encoding;
    int panels;
    int slab_tokens;
    int first_task;
  };

  int find_encoding(const Product& product, const ops::Matrix& matrix);
  void encode(const Encoding& encoding, int token, Scratch& scratch) const;
  void multiply(const Plan& plan, int task) const;

  Context& context_;
  std::vector<Encoding> encodings_;
  std::vector<Plan> plans_;
  std::size_t encoded_bytes_ = 0;
  int encoding_tasks_ = 0;
  Scratch shared_;
  std::byte* encoded_ = nullptr;
};

}  // namespace weir::cpu
