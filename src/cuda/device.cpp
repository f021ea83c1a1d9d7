#include "cuda/device.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/math.h"
#include "cpu/device.h"
#include "cuda/mixers.h"
#include "cuda/norm.h"
#include "cuda/offload.h"
#include "cuda/products.h"
#include "cuda/sampler.h"
#include "cuda/self_check.h"
#include "cuda/streams.h"

namespace weir::cuda {
namespace {

/// Working memory that the plan does not count: the sampler's, and attention's spans and scores.
constexpr std::size_t working_margin = 256 << 20;

/// What the self-check's devices share with the one that they clear.
struct Libraries {
  explicit Libraries(const Options& options)
      : context(std::make_shared<Context>(options.library, options.image)) {
    context->queue.set_manner({options.graphs, options.overlap});
    try {
      if (options.cublas) cublas.emplace(context, options.cublas_libraries);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::resources) throw;
      drop_cublas(error.what());
    }
  }

  void drop_cublas(std::string_view why) {
    cublas.reset();
    notices.push_back(concat("prefill runs without cuBLASLt, and so more slowly, as ", why));
  }

  std::shared_ptr<Context> context;
  std::optional<Cublas> cublas;
  std::vector<std::string> notices;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<Libraries> libraries, const Options& options)
      : libraries_(std::move(libraries)),
        context_(libraries_->context.get()),
        exact_(options.exact),
        warpgroups_(options.warpgroups && context_->gpu.has_warpgroups()),
        host_(cpu::make_device(*options.host_kernels,
                               cpu::ThreadPool::make(options.threads, options.shares_threads))),
        packer_(*context_, *options.host_kernels,
                cpu::ThreadPool::make(options.threads, options.shares_threads)),
        products_(
            *context_, scratch_,
            {*context_, options.cublas && libraries_->cublas ? &*libraries_->cublas : nullptr,
             options.multiprocessors ? options.multiprocessors : context_->gpu.multiprocessors(),
             warpgroups_, options.fuses}) {}

  std::string name() const override { return context_->gpu.name(); }
  const std::vector<std::string>& notices() const override { return libraries_->notices; }
  bool has_cublas() const override { return libraries_->cublas.has_value(); }
  ops::Device* host() const override { return host_.get(); }
  std::string fault() const override { return context_->gpu.fault(); }

  std::uint64_t available_memory() const override {
    const std::size_t bytes = context_->pool.available_bytes();
    return context_->pool.is_claimed() ? bytes : bytes - std::min(bytes, working_margin);
  }

  /// An eighth is left for the driver and a desktop.
  std::uint64_t dependable_memory() const override {
    const std::size_t bytes = context_->gpu.total_memory() / 8 * 7;
    return bytes - std::min(bytes, working_margin);
  }

  /// Scratch grows ahead of its need, and an exact product's input takes six bytes for each value.
  std::uint64_t row_bytes(std::uint64_t counted) const override {
    return counted + counted / (exact_ ? 2 : 4);
  }

  /// It gives each multiprocessor several tiles, and each expert one.
  int default_chunk() const override { return 2048; }

  /// Only what goes beyond these asks the driver again.
  void claim(const ops::Claim& claim) override {
    context_->claim({claim.weight_bytes, claim.working_bytes + working_margin, claim.paged_bytes});
  }

  ops::Placement place(const MatrixSource& source, ops::WeightFormat format) const override {
    return cuda::place(source, format);
  }

  std::size_t state_bytes(const ops::DeltaShape& shape) const override {
    return cuda::state_bytes(shape);
  }

  std::size_t page_bytes(const ops::AttentionShape& shape) const override {
    return cuda::page_bytes(shape);
  }

  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    return context_->allocate(bytes);
  }

  std::shared_ptr<std::byte> reserve_bytes(std::size_t bytes) override {
    return context_->reserve(bytes);
  }

  void upload(std::span<const std::byte> host, void* to) override {
    touch({to}, host.size());
    queue().upload(host, static_cast<std::byte*>(to));
  }

  void download(const void* from, std::span<std::byte> host) override {
    touch({from}, host.size());
    queue().download(static_cast<const std::byte*>(from), host);
  }

  void copy(const void* from, void* to, std::size_t bytes) override {
    touch({from, to}, bytes);
    queue().launch(kernel::copy, divide_up(bytes, copy_piece),
                   {static_cast<const std::byte*>(from), static_cast<std::byte*>(to), bytes});
  }

  void discard(void* memory, std::size_t bytes) override { context_->pager.discard(memory, bytes); }

  std::unique_ptr<ops::Matrix> pack(const MatrixSource& source, ops::WeightFormat format) override {
    return packer_.pack(source, format);
  }

  std::unique_ptr<ops::Matrix> defer(const Source& source, ops::WeightFormat format) override {
    auto matrix = packer_.defer(source, format);
    matrix->twin = host_->defer(source, ops::on_host(format));
    return matrix;
  }

  std::unique_ptr<ops::ExpertCache> cache_experts(std::span<const ops::FeedForward> routed,
                                                  int resident, bool streamed) override {
    return std::make_unique<Offload>(link_, routed, resident, streamed);
  }

  void repack(const MatrixSource& source, ops::Matrix& matrix, int first_row) override {
    packer_.write(source, packed(&matrix), first_row / panel_rows);
  }

  void read_contents(const ops::Matrix& matrix, const ops::Device::Reader& read) override {
    if (const auto& twin = packed(&matrix).twin) return host_->read_contents(*twin, read);
    read_memory({packed(&matrix).memory.get(), packed(&matrix).bytes()}, read);
  }

  void project(const ops::Input& input,
               std::initializer_list<ops::Projection> projections) override {
    products_.project(input, projections);
  }

  void feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                    ops::Rows residual) override {
    products_.feed_forward(input, weights, residual);
  }

  void mix_experts(const ops::Input& input, const ops::Experts& weights,
                   ops::Rows residual) override {
    products_.mix_experts(input, weights, residual);
  }

  void gated_delta(const ops::Batch& batch, const ops::GatedDelta& op) override {
    cuda::gated_delta(*context_, scratch_, batch, op, !exact_);
  }

  void attend(const ops::Batch& batch, const ops::Attention& op) override {
    cuda::attend(*context_, scratch_, batch, op, warpgroups_);
  }

  void rowwise(const ops::Rowwise& op) override {
    queue().launch(kernel::map_rows, op.out.count, {.op = op, .centre = true});
  }

  void read_streams(const ops::StreamRead& op) override {
    cuda::read_streams(*context_, scratch_, products_, op);
  }

  void write_streams(const ops::StreamWrite& op) override { cuda::write_streams(*context_, op); }

  void inject_ngrams(const ops::Batch& batch, const ops::NgramInjection& op) override {
    cuda::inject_ngrams(*context_, batch, op);
  }

  void normalise(const ops::Input& input, ops::Rows out) override {
    cuda::normalise(queue(), input, out);
  }

  void gather(ops::Rows in, const std::int32_t* indices, ops::Rows out) override {
    queue().launch(kernel::map_rows, out.count, {{.in = in, .out = out}, indices});
  }

  void convolve(const ops::BlockConvolution& op) override {
    queue().launch(kernel::convolve_blocks, op.x.count * row_parts(op.x.width), op);
  }

  void sample(ops::Rows logits, std::span<const ops::SamplingParams> draws,
              std::span<ops::Sample> results) override {
    sampler_.sample(logits, draws, results);
  }

  Ceilings measure_ceilings() override {
    constexpr int loads = 32;
    constexpr int turns = 16;
    constexpr std::size_t piece = loads * row_threads * sizeof(Words<4>);
    const int pieces = std::clamp<std::uint64_t>(available_memory() / 2 / piece, 1, 8192);
    const auto memory = allocate<Words<4>>(pieces * piece / sizeof(Words<4>));
    fill_with_noise(memory);
    const int blocks = 2 * context_->gpu.multiprocessors();
    constexpr double per_turn = 2.0 * 16 * 8 * 32 * probe_rounds * row_threads / warp_size;
    const auto read = [&](int times) {
      for (int i = 0; i < times; ++i)
        queue().launch(kernel::probe_read, pieces, {memory.data(), loads});
    };
    const auto multiply = [&](int times) {
      queue().launch(kernel::probe_int8, blocks, {memory.data(), times * turns});
    };
    return {.read_bytes_per_second = per_second(read) * pieces * piece,
            .int8_operations_per_second = per_second(multiply) * blocks * turns * per_turn};
  }

 private:
  Queue& queue() { return context_->queue; }

  void touch(std::initializer_list<const void*> places, std::size_t bytes) {
    context_->pager.begin_operation();
    for (const void* place : places) context_->pager.touch(place, bytes);
  }

  /// Zeros would draw less power, and so flatter the GPU.
  void fill_with_noise(const ops::Array<Words<4>>& memory) {
    std::vector<std::uint64_t> noise(std::min<std::size_t>(2 * memory.size, 1 << 16));
    for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = math::mix(i);
    upload(std::as_bytes(std::span(noise)), memory.data());
    for (std::size_t done = noise.size() / 2; done < memory.size; done *= 2) {
      copy(memory.data(), memory.data() + done,
           std::min(done, memory.size - done) * sizeof(Words<4>));
    }
  }

  /// Doubles the work until it takes long enough to time.
  double per_second(const std::function<void(int)>& launch) {
    for (int times = 1;; times *= 2) {
      const double seconds = queue().time([&] { launch(times); });
      if (seconds > 0.1 && times > 1) return times / seconds;
    }
  }

  std::shared_ptr<Libraries> libraries_;
  Context* context_;
  bool exact_;
  bool warpgroups_;
  std::unique_ptr<ops::Device> host_;
  Scratch scratch_{*context_};
  Packer packer_;
  Offload::Link link_{*context_, packer_, *host_};
  Products products_;
  Sampler sampler_{*context_, scratch_};
};

/// What fails only with one of the GPU's later features, or only in the library, is done without.
/// Returns the options that passed.
Options clear(const std::shared_ptr<Libraries>& libraries, const Options& wanted) {
  Context& context = *libraries->context;
  const auto on_trial = [&](Options options) {
    options.exact = false;
    options.threads = 1;
    options.multiprocessors = 1;  // So that small products reach the large kernels.
    context.queue.set_manner({options.graphs, options.overlap});
    return std::make_unique<CudaDevice>(libraries, options);
  };
  const auto check = [&](Options options) {
    options.cublas = false;
    return self_check(ops::self_check_cases(), *on_trial(options), context.queue);
  };

  Options options = wanted;
  if (const std::string problem = check(options); !problem.empty()) {
    constexpr std::pair<bool Options::*, const char*> features[] = {
        {&Options::overlap, "dependent launch"},
        {&Options::graphs, "graphs"},
        {&Options::warpgroups, "wgmma"},
        {&Options::fuses, "fused products"}};
    const auto* culprit = std::ranges::find_if(features, [&](const auto& feature) {
      options = wanted;
      return std::exchange(options.*feature.first, false) && context.gpu.fault().empty() &&
             check(options).empty();
    });
    if (culprit == std::end(features)) {
      fail(ErrorKind::internal, "on ", context.gpu.name(), ", ", problem,
           "; use --device cpu, and please report this");
    }
    libraries->notices.push_back(concat("the GPU runs without ", culprit->second,
                                        ", and so more slowly, as otherwise ", problem,
                                        "; please report this"));
  }

  if (!libraries->cublas) return options;
  const ops::ConformanceCase prompt =
      ops::prompt_case({ops::WeightFormat::bf16, FloatType::bf16}, {33}, 64, 64);
  std::string why;
  try {
    why = disagreement(prompt, *on_trial(options));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::resources) throw;
    why = error.what();
  }
  if (!why.empty()) libraries->drop_cublas(concat("it fails its self-check (", why, ')'));
  return options;
}

}  // namespace

bool has_driver(const Options& options) { return system::load_library(options.library) != nullptr; }

std::unique_ptr<Device> make_device(const Options& options) {
  const auto libraries = std::make_shared<Libraries>(options);
  return std::make_unique<CudaDevice>(libraries,
                                      options.self_check ? clear(libraries, options) : options);
}

}  // namespace weir::cuda
