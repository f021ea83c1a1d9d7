#include "cpu/products.h"

#include <algorithm>
#include <cstring>

namespace weir::cpu {
namespace {

const PackedMatrix& packed(const ops::Matrix& matrix) {
  return static_cast<const PackedMatrix&>(matrix);
}

/// The entry that a task belongs to.
template <class Entry>
const Entry& owner(const std::vector<Entry>& entries, int task) {
  return *(std::ranges::upper_bound(entries, task, {}, &Entry::first_task) - 1);
}

/// Slabs of about one size, in whole tiles of the kernels.
int slab_tokens(int tokens) {
  return round_up(divide_up(tokens, divide_up(tokens, max_panel_tokens)), 12);
}

template <int Width = panel_rows>
void write_row(const float* __restrict sums, float* __restrict out, bool add) {
  if (add) {
    for (int i = 0; i < Width; ++i) out[i] += sums[i];
  } else {
    std::memcpy(out, sums, Width * sizeof(float));
  }
}

}  // namespace

void Products::run(std::span<const Product> products) {
  encodings_.clear();
  plans_.clear();
  encoded_bytes_ = 0;
  encoding_tasks_ = 0;
  int tasks = 0;
  for (const Product& product : products) {
    if (product.out.count == 0) continue;
    const Plan& plan = plans_.emplace_back(Plan{
        .product = &product,
        .weights_encoding = find_encoding(product, *product.weights),
        .gate_encoding = product.gate ? find_encoding(product, *product.gate) : -1,
        .panels = divide_up(product.out.width, panel_rows),
        .slab_tokens = slab_tokens(product.out.count),
        .first_task = tasks,
    });
    tasks += plan.panels * divide_up(product.out.count, plan.slab_tokens);
  }
  encoded_ = shared_.take<std::byte>(encoded_bytes_)[0];

  context_.pool.run(
      encoding_tasks_,
      [&](int task, int thread) {
        const Encoding& encoding = owner(encodings_, task);
        encode(encoding, task - encoding.first_task, context_.scratch[thread]);
      },
      encoding_tasks_ > 2);
  context_.pool.run(tasks, [&](int task, int) {
    const Plan& plan = owner(plans_, task);
    multiply(plan, task - plan.first_task);
  });
}

int Products::find_encoding(const Product& product, const ops::Matrix& matrix) {
  const InputCoding* coding = packed(matrix).layout->description.coding;
  const std::span order(packed(matrix).layout->description.column_order);
  const int count = static_cast<int>(encodings_.size());
  for (int i = count - 1; i >= 0 && encodings_[i].operand == product.operand; --i) {
    if (encodings_[i].coding == coding && std::ranges::equal(encodings_[i].column_order, order))
      return i;
  }
  encodings_.push_back(
      {product.operand, coding, product.out.count, encoded_bytes_, encoding_tasks_, order});
  encoded_bytes_ += encodings_.back().block_stride() * divide_up(matrix.columns, block_columns);
  encoded_bytes_ = round_up(encoded_bytes_, line_bytes);
  encoding_tasks_ += product.out.count;
  return count;
}

void Products::encode(const Encoding& encoding, int token, Scratch& scratch) const {
  const auto& [input, picks] = *encoding.operand;
  const int width = input.x.width;
  const int padded = round_up(width, block_columns);
  const std::span order = encoding.column_order;
  const auto [row, unordered] = scratch.take(padded, order.size());
  context_.normalise(input.x[picks ? picks[token] : token], input.norm,
                     order.empty() ? row : unordered, width);
  for (std::size_t i = 0; i < order.size(); ++i) row[i] = unordered[order[i]];
  std::fill(row + width, row + padded, 0.F);
  std::byte* out = encoded_ + encoding.offset + token * encoding.coding->block_bytes;
  for (int first = 0; first < width; first += block_columns, out += encoding.block_stride()) {
    encoding.coding->encode(context_.kernels, row + first, std::min(block_columns, width - first),
                            out);
  }
}

void Products::multiply(const Plan& plan, int task) const {
  const Product& product = *plan.product;
  const int panel = task % plan.panels;
  const int first_token = task / plan.panels * plan.slab_tokens;
  const int tokens = std::min(plan.slab_tokens, product.out.count - first_token);
  const auto multiply_panel = [&](const ops::Matrix& matrix, const Encoding& encoding, float* out) {
    const std::byte* inputs =
        encoded_ + encoding.offset + first_token * encoding.coding->block_bytes;
    packed(matrix).multiply_panel(
        context_.kernels, panel,
        {.inputs = inputs, .block_stride = encoding.block_stride(), .tokens = tokens, .out = out});
  };

  alignas(line_bytes) float sums[max_panel_tokens * panel_rows];
  multiply_panel(*product.weights, encodings_[plan.weights_encoding], sums);
  if (product.gate) {
    alignas(line_bytes) float gates[max_panel_tokens * panel_rows];
    multiply_panel(*product.gate, encodings_[plan.gate_encoding], gates);
    context_.kernels.silu_gate(gates, sums, sums, tokens * panel_rows);
  }

  const int rows = std::min(panel_rows, product.out.width - panel * panel_rows);
  for (int t = 0; t < tokens; ++t) {
    float* out = product.out[first_token + t] + panel * panel_rows;
    if (rows == panel_rows) {
      write_row(sums + t * panel_rows, out, product.add);
    } else {
      for (int i = 0; i < rows; ++i) write_row<1>(sums + t * panel_rows + i, out + i, product.add);
    }
  }
}

}  // namespace weir::cpu
