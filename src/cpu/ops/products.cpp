#include "cpu/ops/products.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "cpu/kernels/prefetch.h"

namespace weir::cpu {
namespace {

constexpr int own_rows = 2;
constexpr int tile_tokens = 12;                // A multiple of every kernel's tile.
constexpr int least_slab = 48;                 // Enough to pay for unpacking a block.
constexpr std::size_t slab_bytes = 640 << 10;  // Encoded inputs that stay in the L2 cache.

/// The entry that a task belongs to. Those with no tasks come before it.
template <class Entry>
const Entry& owner(const std::vector<Entry>& entries, int task) {
  return *(std::ranges::upper_bound(entries, task, {}, &Entry::first_task) - 1);
}

bool overlap(ops::Rows a, ops::Rows b) {
  return std::less()(a.data, b[b.count]) && std::less()(b.data, a[a.count]);
}

/// Asks for as much of a panel as a kernel takes to be on its way already.
void lead_in(const PackedMatrix& matrix, int index) {
  const Panel panel = matrix.panel(index);
  const PanelSize& size = matrix.layout->description.size;
  std::size_t plain = prefetch_lead;
  if (size.bits > 0) {
    const Strands strands(size.bits);
    plain = size.plain * (strands.lead() + block_groups) / size.groups;
    CodesAhead codes(panel, strands, 0);
    for (int half = 0; half < 2 * strands.lead(); ++half) codes.fetch_half();
  }
  for (std::size_t at = 0; at < plain; at += line_bytes) prefetch_streamed(panel.plain + at);
}

}  // namespace

void Products::run(std::span<const Product> products) {
  ++run_;
  encodings_.clear();
  whole_.clear();
  encoded_bytes_ = 0;
  encoding_tasks_ = 0;
  for (const Product& product : products) {
    if (product.out.count == 0) continue;
    const int weights = find_encoding(products, product, *product.weights);
    const int gate = product.gate ? find_encoding(products, product, *product.gate) : weights;
    whole_.push_back({&product, {weights, gate}, slab_tokens(product, encodings_[weights])});
  }

  // Node by node, so that the threads' shares of the tasks are the panels in their own memory.
  plans_.clear();
  int tasks = 0;
  std::uint64_t bytes = 0;
  for (std::size_t node = 0; node < context_.pool.topology().nodes.size(); ++node) {
    for (Plan plan : whole_) {
      const Product& product = *plan.product;
      const PackedMatrix& matrix = packed(*product.weights);
      plan.first_panel = matrix.parts[node].first;
      plan.panels = std::clamp(divide_up(product.out.width, panel_rows) - plan.first_panel, 0,
                               matrix.parts[node].panels);
      plan.first_task = tasks;
      plans_.push_back(plan);
      const int count = plan.panels * divide_up(product.out.count, plan.slab_tokens);
      tasks += count;
      bytes += matrix.layout->description.size.total() * count * (product.gate ? 2 : 1);
    }
  }

  encoded_ = shared_.take<std::byte>(encoded_bytes_)[0];
  context_.pool.run(encoding_tasks_, [&](int task, int thread) {
    const Encoding& encoding = owner(encodings_, task);
    encode(encoding, task - encoding.first_task, encoded_ + encoding.offset,
           context_.scratch[thread]);
  });
  context_.pool.run(tasks,
                    [&](int task, int thread) { multiply(owner(plans_, task), task, thread); },
                    {.bytes = bytes});
}

int Products::find_encoding(std::span<const Product> products, const Product& product,
                            const ops::Matrix& matrix) {
  const Layout::Description& layout = packed(matrix).layout->description;
  const int count = static_cast<int>(encodings_.size());
  for (int i = count - 1; i >= 0 && encodings_[i].input == product.input; --i) {
    if (encodings_[i].coding == layout.coding && *encodings_[i].basis == layout.basis) return i;
  }
  const ops::Rows x = product.input->x;
  // A thread that starts late must still find the rows as they were, and picks are gathered.
  const auto needs_sharing = [&](const Product& other) {
    return other.input == product.input && (other.picks || overlap(other.out, x));
  };
  const bool is_shared = x.count > own_rows || std::ranges::any_of(products, needs_sharing);
  const Encoding& encoding = encodings_.emplace_back(Encoding{
      product.input, layout.coding, &layout.basis, is_shared, encoded_bytes_, encoding_tasks_});
  if (is_shared) {
    encoded_bytes_ += round_up(encoding.block_stride() * encoding.blocks(), line_bytes);
    encoding_tasks_ += x.count;
  }
  return count;
}

/// Slabs of about one size, in whole tiles, and enough of them to give each thread a few tasks.
int Products::slab_tokens(const Product& product, const Encoding& encoding) const {
  const int tokens = product.out.count;
  if (tokens <= least_slab) return tokens;
  const int cached =
      static_cast<int>(slab_bytes / encoding.blocks() / input_block_bytes(encoding.coding));
  const int spread =
      tokens / divide_up(8 * context_.pool.size(), divide_up(product.out.width, panel_rows));
  const int most = std::clamp(std::min(cached, spread), least_slab, max_panel_tokens);
  return round_up(divide_up(tokens, divide_up(tokens, most)), tile_tokens);
}

void Products::rotate(const InputRotation& rotation, float* row) const {
  const int width = static_cast<int>(rotation.signs.size());
  context_.kernels.scale(row, rotation.factor(), rotation.signs.data(), row, width);
  const int run = rotation.block < rotation_columns ? 1 : std::min(rotation.block, block_columns);
  for (int at = 0; run > 1 && at < width; at += run) context_.kernels.rotate(row + at, run);
  rotation.butterflies(row, run);
}

void Products::encode(const Encoding& encoding, int token, std::byte* out, Scratch& scratch) const {
  const ops::Input& input = *encoding.input;
  const InputCoding& coding = encoding.coding;
  const int width = input.x.width;
  const int padded = round_up(width, block_columns);
  const std::span order = encoding.basis->order;
  const auto [row, unordered] = scratch.take(padded, order.size());
  context_.normalise(input.x[token], input.norm, order.empty() ? row : unordered, width);
  for (std::size_t i = 0; i < order.size(); ++i) row[i] = unordered[order[i]];
  if (encoding.basis->rotation) rotate(*encoding.basis->rotation, row);
  std::fill(row + width, row + padded, 0.F);
  out += token * input_block_bytes(coding);
  for (int first = 0; first < width; first += block_columns, out += encoding.block_stride()) {
    const int columns = std::min(block_columns, width - first);
    if (coding.kind == InputCoding::floats) {
      std::memcpy(out, row + first, columns * sizeof(float));
      continue;
    }
    if (coding.kind == InputCoding::rotated) {
      context_.kernels.rotate(row + first, round_up(columns, rotation_columns));
    }
    context_.kernels.encode(coding, row + first, *reinterpret_cast<InputBlock*>(out));
  }
}

void Products::find_inputs(const Plan& plan, int which, int first_token, int thread,
                           PanelProduct& product) {
  const int index = plan.encodings[which];
  const Encoding& encoding = encodings_[index];
  const std::size_t block_bytes = input_block_bytes(encoding.coding);
  const std::byte* shared = encoded_ + encoding.offset;
  const int* picks = plan.product->picks ? plan.product->picks + first_token : nullptr;
  if (encoding.is_shared && !picks) {
    product.inputs = shared + first_token * block_bytes;
    product.block_stride = encoding.block_stride();
    return;
  }
  OwnSlab& slab = threads_[thread].slabs[index == plan.encodings[0] ? 0 : 1];
  product.block_stride = picks ? product.tokens * block_bytes : encoding.block_stride();
  if (const OwnSlab::Key key{run_, index, picks}; slab.key != key) {
    slab.key = key;
    slab.inputs = slab.room.take<std::byte>(product.block_stride * encoding.blocks())[0];
    for (int t = 0; t < product.tokens; ++t) {
      if (!picks) encode(encoding, t, slab.inputs, context_.scratch[thread]);
      for (int block = 0; picks && block < encoding.blocks(); ++block) {
        std::memcpy(slab.inputs + block * product.block_stride + t * block_bytes,
                    shared + block * encoding.block_stride() + picks[t] * block_bytes, block_bytes);
      }
    }
  }
  product.inputs = slab.inputs;
}

void Products::multiply(const Plan& plan, int task, int thread) {
  const Product& product = *plan.product;
  const int place = (task - plan.first_task) % plan.panels;
  const int panel = plan.first_panel + place;
  const int first_token = (task - plan.first_task) / plan.panels * plan.slab_tokens;
  Thread& own = threads_[thread];
  if (place == 0 || own.run != run_ || own.next_task != task) {
    if (product.gate) lead_in(packed(*product.gate), panel);
    lead_in(packed(*product.weights), panel);
  }
  own.run = run_;
  own.next_task = task + 1;

  const auto multiply_panel = [&](const ops::Matrix& matrix, int which, float* sums, Delivery to) {
    const Layout& layout = *packed(matrix).layout;
    PanelProduct one{.panel = layout.open(context_.kernels, packed(matrix).panel(panel), own.room),
                     .columns = matrix.columns,
                     .tokens = std::min(plan.slab_tokens, product.out.count - first_token),
                     .sums = sums,
                     .delivery = to};
    find_inputs(plan, which, first_token, thread, one);
    layout.multiply(context_.kernels, one);
  };
  alignas(line_bytes) float gates[max_panel_tokens * panel_rows];
  alignas(line_bytes) float sums[max_panel_tokens * panel_rows];
  if (product.gate) multiply_panel(*product.gate, 1, gates, {});
  multiply_panel(*product.weights, 0, sums,
                 {.out = product.out[first_token] + panel * panel_rows,
                  .stride = static_cast<std::size_t>(product.out.width),
                  .rows = std::min(panel_rows, product.out.width - panel * panel_rows),
                  .add = product.add,
                  .gates = product.gate ? gates : nullptr});
}

}  // namespace weir::cpu
