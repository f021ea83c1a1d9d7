#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/formats/packed_matrix.h"
#include "cpu/runtime/context.h"
#include "ops/linear.h"

namespace weir::cpu {

/// out (+)= weights · input, times silu(gate · input) if there is a gate.
struct Product {
  const ops::Input* input = nullptr;
  const int* picks = nullptr;  ///< The rows of the input to take, in order. Null takes them all.
  const ops::Matrix* weights = nullptr;
  const ops::Matrix* gate = nullptr;
  ops::Rows out;
  bool add = false;
};

/// Runs any number of products in two parallel jobs: one encodes every input, and one multiplies
/// every panel. No task splits a row's columns, so the threads do not change the bits.
class Products {
 public:
  explicit Products(Context& context) : context_(context), threads_(context.pool.size()) {}

  /// Products of one input should be neighbours, so that it is encoded once.
  void run(std::span<const Product> products);

 private:
  /// An input in one coding, as [block][token].
  struct Encoding {
    const ops::Input* input;
    InputCoding coding;
    const ColumnBasis* basis;
    /// Otherwise each thread encodes it for itself, which for a row or two is quicker than a job.
    bool is_shared;
    std::size_t offset;  ///< In the shared scratch.
    int first_task;

    int blocks() const { return divide_up(input->x.width, block_columns); }
    std::size_t block_stride() const { return input->x.count * input_block_bytes(coding); }
  };

  /// The tasks of a product on one node: each of some panels with each slab of tokens.
  struct Plan {
    const Product* product;
    std::array<int, 2> encodings;  ///< For the weights, and for the gate.
    int slab_tokens;
    int first_panel = 0;
    int panels = 0;
    int first_task = 0;
  };

  /// Encoded tokens that a thread has made or gathered for itself, and keeps from task to task.
  struct OwnSlab {
    struct Key {
      std::uint64_t run = 0;
      int encoding = 0;
      const int* picks = nullptr;
      bool operator==(const Key&) const = default;
    };

    Key key;
    std::byte* inputs = nullptr;
    Scratch room;
  };

  struct Thread {
    std::array<OwnSlab, 2> slabs;
    PanelRoom room;
    std::uint64_t run = 0;  ///< Of its last task.
    int next_task = 0;
  };

  int find_encoding(std::span<const Product> products, const Product& product,
                    const ops::Matrix& matrix);
  int slab_tokens(const Product& product, const Encoding& encoding) const;
  void rotate(const InputRotation& rotation, float* row) const;
  void encode(const Encoding& encoding, int token, std::byte* out, Scratch& scratch) const;
  void find_inputs(const Plan& plan, int which, int first_token, int thread, PanelProduct& product);
  void multiply(const Plan& plan, int task, int thread);

  Context& context_;
  std::vector<Thread> threads_;
  std::uint64_t run_ = 0;
  std::vector<Encoding> encodings_;
  std::vector<Plan> whole_;
  std::vector<Plan> plans_;
  std::size_t encoded_bytes_ = 0;
  int encoding_tasks_ = 0;
  Scratch shared_;
  std::byte* encoded_ = nullptr;
};

}  // namespace weir::cpu
