// The seam between the model and the hardware.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "ops/attention.h"
#include "ops/batch.h"
#include "ops/convolution.h"
#include "ops/delta.h"
#include "ops/linear.h"
#include "ops/memory.h"
#include "ops/rowwise.h"
#include "ops/sample.h"
#include "ops/streams.h"
#include "weights/matrix_source.h"

namespace weir::ops {

struct Claim {
  std::uint64_t weight_bytes = 0;
  std::uint64_t working_bytes = 0;
  std::uint64_t paged_bytes = 0;  ///< For what is reserved.
};

/// Every operation of the forward pass. Each one's formula is on its arguments' type.
///
/// Operations take effect in the order of the calls, but may still be running when a call returns;
/// `download` and `sample` wait. Host memory is free for reuse once a call returns. One thread
/// calls at a time. A row's result never depends on the other rows of a call.
class Device {
 public:
  virtual ~Device();

  /// The processor beside a GPU, or null.
  virtual Device* host() const { return nullptr; }

  /// Why the device can do no more work, or empty. From any thread.
  virtual std::string fault() const { return {}; }

  // What a plan needs to know before anything is allocated.
  virtual std::uint64_t available_memory() const = 0;
  /// What a model can count on, whatever else is running now. It never changes.
  virtual std::uint64_t dependable_memory() const = 0;
  /// What a token of a step takes here, given model::Footprint's count.
  virtual std::uint64_t row_bytes(std::uint64_t counted) const { return counted; }
  /// The prompt tokens in a step that keep it busy.
  virtual int default_chunk() const { return 512; }
  virtual Placement place(const MatrixSource& source, WeightFormat format) const = 0;
  virtual std::size_t state_bytes(const DeltaShape& shape) const = 0;     ///< One layer of a slot.
  virtual std::size_t page_bytes(const AttentionShape& shape) const = 0;  ///< One layer of a page.

  // Memory.

  /// Takes a plan's memory now, if other processes could otherwise take it first. It must be within
  /// `available_memory`.
  virtual void claim(const Claim& /*claim*/) {}
  virtual std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) = 0;
  /// Room for a Store. It takes memory as it is written, and only the mixers and copies reach it.
  /// Each part is committed before its first use.
  virtual std::shared_ptr<std::byte> reserve_bytes(std::size_t bytes) {
    return allocate_bytes(bytes);
  }
  virtual void commit(void* /*memory*/, std::size_t /*bytes*/) {}
  virtual void upload(std::span<const std::byte> host, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> host) = 0;
  virtual void copy(const void* from, void* to, std::size_t bytes) = 0;
  /// The contents are no longer needed, and take no memory until they are next written.
  virtual void discard(void* memory, std::size_t bytes) = 0;
  virtual std::unique_ptr<Matrix> pack(const MatrixSource& source, WeightFormat format) = 0;
  /// As `pack`, for a routed expert that is packed only while an ExpertCache holds it.
  virtual std::unique_ptr<Matrix> defer(const Source& source, WeightFormat format) = 0;
  /// Room for `resident` of those experts at a time. A CPU leaves the others on disk. A GPU's
  /// host runs them, and if they are `streamed`, keeps a second copy for the GPU to read prompts
  /// with. There a dense FFN may be one expert, with room for none.
  virtual std::unique_ptr<ExpertCache> cache_experts(std::span<const FeedForward> routed,
                                                     int resident, bool streamed) = 0;
  /// Packs at most `repack_rows` rows over a matrix's own, from a multiple of that on. The source
  /// is plain floats of the type and width that the matrix was packed from.
  virtual void repack(const MatrixSource& source, Matrix& matrix, int first_row) = 0;
  /// Calls `read` with a matrix's bytes in host memory, piece after piece. The same source and
  /// format give the same pieces, as do `imported` and `compact`.
  using Reader = std::function<void(std::span<const std::byte>)>;
  virtual void read_contents(const Matrix& matrix, const Reader& read) = 0;

  /// Several products of one input, which is normalised and quantised once for them all.
  virtual void project(const Input& input, std::initializer_list<Projection> projections) = 0;

  /// residual += FFN(input).
  virtual void feed_forward(const Input& input, const FeedForward& weights, Rows residual) = 0;

  /// residual += MoE(input). Each expert is read once, for all the rows that chose it.
  virtual void mix_experts(const Input& input, const Experts& weights, Rows residual) = 0;

  virtual void gated_delta(const Batch& batch, const GatedDelta& op) = 0;
  virtual void attend(const Batch& batch, const Attention& op) = 0;
  virtual void rowwise(const Rowwise& op) = 0;

  virtual void read_streams(const StreamRead& op) = 0;
  virtual void write_streams(const StreamWrite& op) = 0;
  virtual void inject_ngrams(const Batch& batch, const NgramInjection& op) = 0;

  /// out = the input after its norm. `out` may be the input's own rows.
  virtual void normalise(const Input& input, Rows out) = 0;

  virtual void convolve(const BlockConvolution& op) = 0;

  /// out[i] = in[indices[i]], with `indices` in device memory.
  virtual void gather(Rows in, const std::int32_t* indices, Rows out) = 0;

  /// Fills `results` in host memory, one for each draw. The logits are left as they are.
  virtual void sample(Rows logits, std::span<const SamplingParams> draws,
                      std::span<Sample> results) = 0;

  /// Uninitialised.
  template <class T>
  Array<T> allocate(std::size_t size) {
    return {std::reinterpret_pointer_cast<T>(allocate_bytes(size * sizeof(T))), size};
  }

  /// Calls `read` with some device memory, piece after piece.
  void read_memory(std::span<const std::byte> memory, const Reader& read);

  /// A new array with a copy of the host's values.
  template <class T>
  Array<T> adopt(std::span<const T> host) {
    Array<T> array = allocate<T>(host.size());
    upload(std::as_bytes(host), array.data());
    return array;
  }
};

}  // namespace weir::ops
