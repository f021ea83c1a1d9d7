#include "cuda/encoder.h"

#include <algorithm>

namespace weir::cuda {
namespace {

bool reads_lines(const Product& product) { return product.route == Route::warpgroup; }

bool shares_input(const Activations& from, const Product& earlier, const Product& product) {
  const auto is_own = [](Route route) { return route > Route::wide; };
  if (earlier.route != product.route && (is_own(earlier.route) || is_own(product.route)))
    return false;
  if (from.visits) return product.matrices.follows_gates;
  return earlier.matrices.first->shares_input(*product.matrices.first) &&
         (!reads_lines(product) || earlier.matrices.lines == product.matrices.lines);
}

std::size_t row_bytes(const Product& product) {
  const Matrices& matrices = product.matrices;
  if (product.route == Route::library) return matrices.blocks * input_bytes(Arithmetic::bf16);
  return reads_lines(product) ? matrices.lines * line_bytes : matrices.row_bytes;
}

}  // namespace

Encoding encoding_of(const Product& product) {
  const PackedMatrix& matrix = *product.matrices.first;
  return {.reader = matrix.weights.reader,
          .experts = product.matrices.table,
          .out = product.inputs,
          .scales = product.input_scales,
          .row_bytes = static_cast<int>(row_bytes(product)),
          .plain = product.route == Route::library,
          .rotation = matrix.basis.rotation ? matrix.basis.rotation->block : 0,
          .signs = matrix.signs};
}

void Encoder::encode(const Activations& from, std::span<Product> products) {
  for (auto& owners : owners_) owners.clear();
  offsets_.clear();
  std::size_t bytes = 0;
  for (const Product& product : products) {
    const Product* first = products.data();
    while (first != &product && !shares_input(from, *first, product)) ++first;
    offsets_.push_back(first == &product ? bytes : offsets_[first - products.data()]);
    if (first != &product) continue;
    owners_[reads_lines(product)].push_back(first);
    bytes += round_up(from.count * (row_bytes(product) + sizeof(float)), alignment);
  }

  std::byte* const memory = memory_.room(bytes);
  for (std::size_t i = 0; i < products.size(); ++i) {
    Product& product = products[i];
    product.inputs = memory + offsets_[i];
    product.input_scales =
        reinterpret_cast<float*>(product.inputs + from.count * row_bytes(product));
  }
  for (const bool lines : {false, true}) {
    for (std::span<const Product* const> rest = owners_[lines]; !rest.empty();) {
      const auto some = rest.first(std::min<std::size_t>(rest.size(), max_targets));
      launch(from, some, lines);
      rest = rest.subspan(some.size());
    }
  }
}

void Encoder::launch(const Activations& from, std::span<const Product* const> owners, bool lines) {
  EncodeArgs args{.from = from};
  bool turns = false;
  for (const Product* owner : owners) {
    turns |= owner->matrices.is_turned;
    args.blocks = std::max(args.blocks, owner->matrices.blocks);
    args.targets[args.target_count++] = encoding_of(*owner);
  }
  const std::int64_t targets = args.target_count;
  if (lines) {
    const int rows_at_once = product_warps / line_warps(args.blocks);
    context_.queue.launch(kernel::encode_lines, targets * divide_up(from.count, rows_at_once), args,
                          lines_shared_bytes(args.blocks));
  } else {
    context_.queue.launch(kernel::encode, targets * from.count * encode_parts(args.blocks), args,
                          encode_shared_bytes(turns));
  }
}

}  // namespace weir::cuda
