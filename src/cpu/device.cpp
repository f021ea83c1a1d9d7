#include "cpu/device.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/format.h"
#include "cpu/ops/attention.h"
#include "cpu/ops/delta.h"
#include "cpu/ops/feed_forward.h"
#include "cpu/ops/products.h"
#include "cpu/ops/rowwise.h"
#include "cpu/ops/sampler.h"
#include "cpu/runtime/arena.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

class CpuDevice final : public ops::Device {
 public:
  CpuDevice(const Kernels& kernels, Topology topology, JobTrace* trace)
      : context_(kernels, std::move(topology), trace),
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
    const auto& packed = static_cast<const PackedMatrix&>(matrix);
    const PanelSize& size = packed.layout->working().description.size;
    std::vector<std::byte> codes(size.codes());
    for (int index = 0; index < packed.panels(); ++index) {
      const Panel panel = packed.layout->open(context_.kernels, packed.panel(index), rooms_[0]);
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
    const Topology& topology = context_.pool.topology();
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const Topology::Node& node = topology.nodes[i];
      const int first = topology.first_of(matrix->panels(), node.first_thread);
      const int count =
          topology.first_of(matrix->panels(), node.first_thread + node.threads) - first;
      matrix->parts.push_back(
          {first, count, weights_[i].allocate(count * matrix->layout->description.size.total())});
    }
    context_.pool.run(matrix->panels(), [&](int panel, int thread) {
      matrix->layout->pack(context_.kernels, source, panel * panel_rows, matrix->panel(panel),
                           rooms_[thread]);
    });
    return matrix;
  }

  void repack(const MatrixSource& source, ops::Matrix& matrix, int first_row) override {
    static_assert(ops::repack_rows == panel_rows);
    const auto& packed = static_cast<PackedMatrix&>(matrix);
    context_.pool.run(1, [&](int, int thread) {
      packed.layout->pack(context_.kernels, source, 0, packed.panel(first_row / panel_rows),
                          rooms_[thread]);
    });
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
  Arena arena_;
  std::vector<Arena> weights_;  ///< For each node.
  Context context_;
  std::vector<PanelRoom> rooms_;
  Products products_{context_};
  FeedForward feed_forward_{context_, products_};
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
  return std::make_unique<CpuDevice>(kernels, std::move(topology), trace);
}

}  // namespace weir::cpu
