#include "cpu/device.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/integers.h"
#include "cpu/ops/attention.h"
#include "cpu/ops/delta.h"
#include "cpu/ops/expert_cache.h"
#include "cpu/ops/feed_forward.h"
#include "cpu/ops/ngrams.h"
#include "cpu/ops/products.h"
#include "cpu/ops/rowwise.h"
#include "cpu/ops/sampler.h"
#include "cpu/ops/streams.h"
#include "cpu/runtime/arena.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

class CpuDevice final : public ops::Device {
 public:
  CpuDevice(const Kernels& kernels, std::shared_ptr<ThreadPool> pool)
      : context_(kernels, std::move(pool)),
        rooms_(context_.pool.size()),
        samplers_(context_.pool.size(), Sampler(kernels)) {
    for (const Topology::Node& node : context_.pool.topology().nodes)
      weights_.emplace_back(node.id);
  }

  std::uint64_t available_memory() const override { return system::available_memory(); }
  std::uint64_t dependable_memory() const override { return system::dependable_memory(); }

  ops::Placement place(const MatrixSource& source, ops::WeightFormat format) const override {
    const PackedMatrix matrix(source, format);
    const Layout::Description& layout = matrix.layout->description;
    const bool is_f32 = layout.coding.kind == InputCoding::floats;
    return {.bytes = matrix.bytes(),
            .type = std::string(layout.type),
            .kernel = concat(context_.kernels.name, is_f32 ? "/f32" : "/int8"),
            .tuned = context_.kernels.isa != Isa::scalar};
  }

  std::size_t state_bytes(const ops::DeltaShape& shape) const override {
    return delta_state_bytes(shape);
  }

  std::size_t page_bytes(const ops::AttentionShape& shape) const override {
    return Attention::page_bytes(shape);
  }

  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    return arena_.allocate(bytes);
  }

  std::shared_ptr<std::byte> reserve_bytes(std::size_t bytes) override {
    return system::reserve_addresses(bytes);
  }

  void commit(void* memory, std::size_t bytes) override { system::commit_pages(memory, bytes); }

  void upload(std::span<const std::byte> host, void* to) override {
    std::ranges::copy(host, static_cast<std::byte*>(to));
  }

  void download(const void* from, std::span<std::byte> host) override {
    std::copy_n(static_cast<const std::byte*>(from), host.size(), host.begin());
  }

  void copy(const void* from, void* to, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  void discard(void* memory, std::size_t bytes) override { system::discard_pages(memory, bytes); }

  void read_contents(const ops::Matrix& matrix, const Reader& read) override {
    const PackedMatrix& whole = packed(matrix);
    const PanelSize& size = whole.layout->working().description.size;
    const PanelSize& stored = whole.layout->description.size;
    std::vector<std::byte> codes(size.codes());
    Scratch room;
    for (int index = 0; index < whole.panels(); ++index) {
      Panel panel = whole.deferred
                        ? stored.locate(room.take<std::byte>(stored.total())[0], 0, 1, false)
                        : whole.panel(index);
      if (whole.deferred) pack_alone(*whole.deferred, index * panel_rows, *whole.layout, panel);
      panel = whole.layout->open(context_.kernels, panel, rooms_[0]);
      for (int i = 0; i < size.groups * size.bits; ++i) {
        std::memcpy(&codes[i * slice_bytes],
                    Strands(size.bits).locate(panel, i / size.bits, i % size.bits), slice_bytes);
      }
      read({panel.plain, size.plain});
      read(codes);
    }
  }

  std::unique_ptr<ops::Matrix> pack(const MatrixSource& source, ops::WeightFormat format) override {
    auto matrix = std::make_unique<PackedMatrix>(source, format);
    matrix->braided = context_.kernels.braids;
    matrix->lay_out(context_.pool.topology(), [&](std::size_t node, std::size_t bytes) {
      return weights_[node].allocate(bytes);
    });
    // In jobs of some milliseconds, since another model's streams may be waiting for the pool.
    const int batch = context_.pool.size() * divide_up(4 << 20, panel_rows * source.columns());
    for (int first = 0; first < matrix->panels(); first += batch) {
      context_.pool.run(std::min(batch, matrix->panels() - first), [&](int index, int thread) {
        const int panel = first + index;
        matrix->layout->pack(context_.kernels, source, panel * panel_rows, matrix->panel(panel),
                             rooms_[thread]);
      });
    }
    return matrix;
  }

  std::unique_ptr<ops::Matrix> defer(const Source& source, ops::WeightFormat format) override {
    auto matrix = std::make_unique<PackedMatrix>(*source, format);
    matrix->braided = context_.kernels.braids;
    matrix->deferred = source;
    return matrix;
  }

  std::unique_ptr<ops::ExpertCache> cache_experts(std::span<const ops::FeedForward> routed,
                                                  int resident, bool /*streamed*/) override {
    return std::make_unique<ExpertCache>(context_, rooms_, routed, resident);
  }

  void repack(const MatrixSource& source, ops::Matrix& matrix, int first_row) override {
    static_assert(ops::repack_rows == panel_rows);
    pack_alone(source, 0, *packed(matrix).layout, packed(matrix).panel(first_row / panel_rows));
  }

  void project(const ops::Input& input,
               std::initializer_list<ops::Projection> projections) override {
    projections_.clear();
    for (const auto& [weights, out, add] : projections) {
      projections_.push_back({.input = &input, .weights = weights, .out = out, .add = add});
    }
    products_.run(projections_);
  }

  void feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                    ops::Rows residual) override {
    feed_forward_.dense(input, weights, residual);
  }

  void mix_experts(const ops::Input& input, const ops::Experts& weights,
                   ops::Rows residual) override {
    feed_forward_.mixture(input, weights, residual);
  }

  void gated_delta(const ops::Batch& batch, const ops::GatedDelta& op) override {
    cpu::gated_delta(context_, batch, op);
  }

  void attend(const ops::Batch& batch, const ops::Attention& op) override {
    attention_.run(batch, op);
  }

  void rowwise(const ops::Rowwise& op) override { cpu::rowwise(context_, op); }

  void read_streams(const ops::StreamRead& op) override { streams_.read(op); }
  void write_streams(const ops::StreamWrite& op) override { streams_.write(op); }

  void inject_ngrams(const ops::Batch& batch, const ops::NgramInjection& op) override {
    cpu::inject_ngrams(context_, batch, op);
  }

  void normalise(const ops::Input& input, ops::Rows out) override {
    context_.pool.run(
        out.count,
        [&](int row, int) { context_.normalise(input.x[row], input.norm, out[row], out.width); },
        {.spread = out.count > 2});
  }

  void convolve(const ops::BlockConvolution& op) override {
    const int width = op.x.width;
    context_.pool.run(op.x.count, [&](int row, int) {
      float* out = op.out[row];
      if (!op.add) std::fill_n(out, width, 0.F);
      for (int tap = 0; tap < op.taps && tap <= row % op.block; ++tap) {
        const float* x = op.x[row - tap];
        const float* base = op.base + tap * width;
        const float* gain = op.gains[row] + op.first_gain + tap * (width / op.group);
        for (int first = 0; first < width; first += op.group, ++gain) {
          for (int c = first; c < first + op.group; ++c) out[c] += (base[c] + *gain) * x[c];
        }
      }
    });
  }

  void gather(ops::Rows in, const std::int32_t* indices, ops::Rows out) override {
    for (int row = 0; row < out.count; ++row) std::copy_n(in[indices[row]], in.width, out[row]);
  }

  void sample(ops::Rows logits, std::span<const ops::SamplingParams> draws,
              std::span<ops::Sample> results) override {
    context_.pool.run(static_cast<int>(draws.size()), [&](int i, int thread) {
      results[i] = samplers_[thread].draw(std::span(logits[draws[i].row], logits.width), draws[i]);
    });
  }

 private:
  void pack_alone(const MatrixSource& source, int first_row, const Layout& layout,
                  const Panel& panel) {
    context_.pool.run(1, [&](int, int thread) {
      layout.pack(context_.kernels, source, first_row, panel, rooms_[thread]);
    });
  }

  Arena arena_;
  std::vector<Arena> weights_;  ///< For each node.
  Context context_;
  std::vector<PanelRoom> rooms_;
  Products products_{context_};
  FeedForward feed_forward_{context_, products_};
  Streams streams_{context_, products_};
  Attention attention_{context_};
  std::vector<Sampler> samplers_;
  std::vector<Product> projections_;
};

}  // namespace

std::unique_ptr<ops::Device> make_device(const Kernels& kernels, int threads) {
  return make_device(kernels, Topology(threads));
}

std::unique_ptr<ops::Device> make_device(const Kernels& kernels, Topology topology,
                                         JobTrace* trace) {
  return make_device(kernels, std::make_shared<ThreadPool>(std::move(topology), trace));
}

std::unique_ptr<ops::Device> make_device(const Kernels& kernels, std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<CpuDevice>(kernels, std::move(pool));
}

}  // namespace weir::cpu
