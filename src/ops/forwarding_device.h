#pragma once

#include "ops/device.h"

namespace weir::ops {

/// Passes every call on to another device. A decorator overrides those that it cares about.
class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(Device& inner) : inner_(inner) {}

  Device* host() const override { return inner_.host(); }
  std::string fault() const override { return inner_.fault(); }

  std::uint64_t available_memory() const override { return inner_.available_memory(); }
  std::uint64_t dependable_memory() const override { return inner_.dependable_memory(); }
  std::uint64_t row_bytes(std::uint64_t counted) const override {
    return inner_.row_bytes(counted);
  }
  int default_chunk() const override { return inner_.default_chunk(); }
  Placement place(const MatrixSource& source, WeightFormat format) const override {
    return inner_.place(source, format);
  }
  std::size_t state_bytes(const DeltaShape& shape) const override {
    return inner_.state_bytes(shape);
  }
  std::size_t page_bytes(const AttentionShape& shape) const override {
    return inner_.page_bytes(shape);
  }

  void claim(const Claim& claim) override { inner_.claim(claim); }
  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    return inner_.allocate_bytes(bytes);
  }
  std::shared_ptr<std::byte> reserve_bytes(std::size_t bytes) override {
    return inner_.reserve_bytes(bytes);
  }
  void commit(void* memory, std::size_t bytes) override { inner_.commit(memory, bytes); }
  void upload(std::span<const std::byte> host, void* to) override { inner_.upload(host, to); }
  void download(const void* from, std::span<std::byte> host) override {
    inner_.download(from, host);
  }
  void copy(const void* from, void* to, std::size_t bytes) override {
    inner_.copy(from, to, bytes);
  }
  void discard(void* memory, std::size_t bytes) override { inner_.discard(memory, bytes); }
  std::unique_ptr<Matrix> pack(const MatrixSource& source, WeightFormat format) override {
    return inner_.pack(source, format);
  }
  std::unique_ptr<Matrix> defer(const Source& source, WeightFormat format) override {
    return inner_.defer(source, format);
  }
  std::unique_ptr<ExpertCache> cache_experts(std::span<const FeedForward> routed, int resident,
                                             bool streamed) override {
    return inner_.cache_experts(routed, resident, streamed);
  }
  void repack(const MatrixSource& source, Matrix& matrix, int first_row) override {
    inner_.repack(source, matrix, first_row);
  }
  void read_contents(const Matrix& matrix, const Reader& read) override {
    inner_.read_contents(matrix, read);
  }

  void project(const Input& input, std::initializer_list<Projection> projections) override {
    inner_.project(input, projections);
  }
  void feed_forward(const Input& input, const FeedForward& weights, Rows residual) override {
    inner_.feed_forward(input, weights, residual);
  }
  void mix_experts(const Input& input, const Experts& weights, Rows residual) override {
    inner_.mix_experts(input, weights, residual);
  }
  void gated_delta(const Batch& batch, const GatedDelta& op) override {
    inner_.gated_delta(batch, op);
  }
  void attend(const Batch& batch, const Attention& op) override { inner_.attend(batch, op); }
  void rowwise(const Rowwise& op) override { inner_.rowwise(op); }
  void read_streams(const StreamRead& op) override { inner_.read_streams(op); }
  void write_streams(const StreamWrite& op) override { inner_.write_streams(op); }
  void inject_ngrams(const Batch& batch, const NgramInjection& op) override {
    inner_.inject_ngrams(batch, op);
  }
  void normalise(const Input& input, Rows out) override { inner_.normalise(input, out); }
  void convolve(const BlockConvolution& op) override { inner_.convolve(op); }
  void gather(Rows in, const std::int32_t* indices, Rows out) override {
    inner_.gather(in, indices, out);
  }
  void sample(Rows logits, std::span<const SamplingParams> draws,
              std::span<Sample> results) override {
    inner_.sample(logits, draws, results);
  }

 protected:
  Device& inner_;
};

}  // namespace weir::ops
